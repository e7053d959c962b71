"""The HTML page in real Chromium. No test may leave a word on the console, or make a request."""
import json
import random
import re
from collections import Counter
from urllib.parse import quote_from_bytes

import pytest
from diff_support import made_up, sampled, symbols as addresses
from harness import (
    DATA, ROOT, build, corpus, hotlens, make_recording, need, record, run, shapes, timed_shapes)
from harness import tool
from html_support import ARM, SECOND, STACKED, make_page, random_recording, varying_periods
from toy import BASE, NAMES, USER, cells, sample, toy

chromium = pytest.importorskip("chromium", reason="python3-selenium is not installed")
pytestmark = pytest.mark.slow

BOXES = "#flame [role=treeitem]"
CURSOR = "[aria-selected=true]"
VIEWS = ["flame", "functions", "function", "about"]


@pytest.fixture(scope="module")
def running_browser():
    need("chromium"), need("chromedriver")
    with chromium.Chromium() as started:
        yield started


@pytest.fixture
def browser(running_browser):
    yield running_browser
    assert running_browser.complaints() == []


@pytest.fixture(scope="module")
def arm_page(tmp_path_factory):
    return make_page(tmp_path_factory.mktemp("arm"), *ARM)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """The options that read a recording with stacks by real perf, and its page."""
    folder = tmp_path_factory.mktemp("live")
    command = timed_shapes(folder, "-fno-omit-frame-pointer", milliseconds=300)
    data = record(folder / "perf.data", *command, event="cpu-clock:u",
                  options=["-g", "-F", "10000"])
    return ["-i", data], make_page(folder, "-i", data)


def number(text):
    return float(re.search(r"[\d,.]+", text)[0].replace(",", "")) if text else 0


def near(value):
    """For a percentage that the page has rounded to two decimals."""
    return pytest.approx(value, abs=0.00501)


def annotated(*words):
    return json.loads(hotlens("annotate", "--json", "--explain", *words).stdout)["functions"][0]


def card(browser, title):
    return {name: number(figure) for figure, name in browser.cells(f"[aria-label='{title}'] li")}


def narrowing_of(browser):
    """The span that the page is narrowed to, in nanoseconds and without its end."""
    first, end = browser.find("#clear-time").get_attribute("title").split()[-1].split(",")
    return round(float(first) * SECOND), round(float(end) * SECOND)


def test_from_the_flame_graph_to_a_function_to_an_instruction(browser, live):
    words, page = live
    browser.open(page).click(BOXES, "inlined")
    assert browser.text("#flame-status .name") == "inlined"
    assert "nested_loop" not in browser.texts(BOXES) and "scramble" in browser.texts(BOXES)
    browser.click("#open")
    truth = annotated(*words, "inlined")["instructions"]
    hottest = max(truth, key=lambda instruction: instruction["cost"][0]["period"])
    assert browser.text(f"#instructions {CURSOR} .label") == hottest["label"]
    assert number(browser.text(f"#instructions {CURSOR} .cost")) == \
        near(hottest["cost"][0]["percent"])
    assert number(browser.text(f"#source {CURSOR} .number")) == hottest["position"]["line"]

    browser.click("#instructions .label", truth[3]["label"])
    link = browser.state(at=truth[3]["label"])
    browser.back()
    assert browser.text("#flame-status .name") == "inlined"
    browser.open(page, **link)
    assert browser.text("#instruction-status .name") == truth[3]["address"]


def test_a_double_click_on_an_inlined_call_opens_it_inside_its_function(browser, arm_page):
    browser.open(arm_page).click(BOXES, "inlined")
    browser.actions().double_click(browser.find(BOXES, "mix")).perform()
    assert browser.settle().text("main h2") == "inlined"
    assert "in mix, inlined at shapes.c:54 in inlined" in browser.text("#instruction-status")


def test_the_table_has_the_shares_of_real_perf(browser, live, tmp_path):
    words, _ = live
    page = make_page(tmp_path, *words, "--call-graph", "fp")  # the chains as perf has them
    text = run("perf", "report", *words, "--stdio", "--no-inline", "-g", "none", "-t", "|",
               "-s", "dso,sym").stdout
    # Stubs and start-up code are left out: perf names them otherwise, and ld.so has a _start too.
    defined = re.findall(r"^SHAPE .*?(\w+)\(", (ROOT / "examples/shapes.c").read_text(), re.M)
    expected = {name: (number(own), number(total))
                for total, own, binary, name in cells(text)
                if binary == "shapes" and name in defined}
    shown = {row["function"]: (number(row["self"]), number(row["total"]))
             for row in browser.open(page, view="functions").rows("table")}
    assert {"nested_loop", "recurse", "cpu_phase"} < set(expected)
    for name, shares in expected.items():
        assert shown[name] == pytest.approx(shares, abs=0.011), name


@pytest.mark.parametrize("name", ["inlined", "recurse", "cpu_phase"])
def test_a_listing_has_the_figures_of_annotate(browser, live, name):
    words, page = live
    truth = annotated(*words, name)
    rows = browser.open(page, view="function", function=name).rows("instructions")
    assert [row["label"] for row in rows] == [one["label"] for one in truth["instructions"]]
    for row, one in zip(rows, truth["instructions"]):
        assert number(row["cost"]) == near(one["cost"][0]["percent"])
        assert number(row.get("calls")) == \
            near(one["calls"][0]["percent"] if one.get("calls") else 0)
    assert sorted(card(browser, "Loops").values()) == [near(share) for share in sorted(
        loop["with_calls"][0]["percent"] for loop in truth["loops"]
        if loop["with_calls"][0]["samples"])]


def test_loops_inlines_arrows_and_source_are_linked(browser, arm_page):
    browser.open(arm_page, view="function", function="inlined", at="40")
    assert list(card(browser, "Inlined calls")) == ["mix at shapes.c:54", "scramble at shapes.c:49"]
    assert list(card(browser, "Loops")) == ["loop 20-50 at shapes.c:53",
                                            "loop 30-40 at shapes.c:44"]
    arrow, start, end = (browser.find(*place).rect for place in (
        [".arrows .active"], [".label", "30"], [".label", "40"]))
    assert start["y"] < arrow["y"] < start["y"] + start["height"]
    assert end["y"] < arrow["y"] + arrow["height"] < end["y"] + end["height"]
    assert browser.press("ENTER").text(f"#instructions {CURSOR} .label") == "30"
    assert "0x2c1b3c6du" in browser.text(f"#source {CURSOR}")
    browser.click("#source .number", "53")
    assert browser.text("#instruction-status .place").startswith("shapes.c:53")
    assert browser.back().text(f"#instructions {CURSOR} .label") == "40"


def test_cases_are_labelled_and_a_cold_part_is_with_its_function(browser, tmp_path):
    program = build(DATA / "pitfalls/switch.c", tmp_path / "switch")
    page = make_page(tmp_path, "-i", record(tmp_path / "perf.data", program))
    browser.open(page, view="function", function="interp")
    assert "case 3" in [text.partition(":")[0] for text in browser.texts(".remark.case")]
    rows = browser.open(page, view="function", function="split.cold").rows("instructions")
    assert rows[0]["label"] == "0" and rows[-1]["label"].startswith("cold+")
    assert sum(number(row["cost"]) for row in rows) == pytest.approx(100, abs=0.5)


@pytest.mark.parametrize("seed", range(2))
def test_any_span_thread_and_event_has_its_true_figures(browser, tmp_path, seed):
    chance = random.Random(seed)
    words, samples = random_recording(tmp_path, chance, 1500)
    browser.open(make_page(tmp_path, *words), view="functions", event=seed)
    browser.drag("#timeline", chance.uniform(0.1, 0.4), chance.uniform(0.6, 0.9))
    browser.click("#lanes").click(f"#lane-{seed + 2}")
    first, end = narrowing_of(browser)
    chosen = [one for one in samples
              if first <= one["time"] < end and (one["event"], one["tid"]) == (seed, seed + 2)]
    period = sum(one["period"] for one in chosen)
    assert 20 < len(chosen) < 250 and number(browser.text("#total")) == len(chosen)
    assert int(browser.find("#total").get_attribute("data-period")) == period

    def share(holds, among=chosen):
        return near(100 * sum(one["period"] for one in among if holds(one["stack"]))
                    / sum(one["period"] for one in among))

    rows = browser.rows("table")
    assert len(rows) == len({name for one in chosen for name in one["stack"]})
    for row in rows:
        assert number(row["self"]) == share(lambda stack: stack[0] == row["function"])
        assert number(row["total"]) == share(lambda stack: row["function"] in stack)
    name = browser.text("aside h2")
    holding = [one for one in chosen if name in one["stack"]]
    for title, step in ("Callers", 1), ("Callees", -1):
        assert card(browser, title)
        for other, shown in card(browser, title).items():
            assert shown == share(lambda stack: (name, other)[::step] in zip(stack, stack[1:]),
                                  holding)

    browser.click("#tab-flame").click(BOXES, name)
    assert number(browser.text("#flame-status .figures")) == share(lambda stack: stack[-1] == name)
    browser.click("#inverted").click(BOXES, name).press("DOWN")
    caller = browser.text("#flame-status .name")
    assert number(browser.text("#flame-status .figures")) == \
        share(lambda stack: stack[:2] == [name, caller])
    browser.press("/", "/^f1[01]$/")
    assert number(browser.text("#found")) == share(lambda stack: {"f10", "f11"} & set(stack))
    browser.click("#only").click(BOXES, "f10")
    assert number(browser.text("#flame-status .figures")) == share(lambda stack: stack[0] == "f10")
    assert number(browser.click("#zoom-out").text("#flame-status .figures")) == \
        number(browser.text("#found"))


def test_the_time_line_narrows_the_annotation(browser, arm_page):
    browser.open(arm_page, view="function", function="nested_loop")
    everything = browser.text("#function-figures")
    browser.drag("#timeline", 0.6, 0.3)
    first, end = narrowing_of(browser)
    truth = annotated(*ARM, "--time", f"{first / SECOND:.9f},{(end - 1) / SECOND:.9f}",
                      "nested_loop")
    assert f" {truth['events'][0]['samples']} samples" in browser.text("#function-figures")
    assert [number(row["cost"]) for row in browser.rows("instructions")] == \
        [near(one["cost"][0]["percent"]) for one in truth["instructions"]]
    assert browser.text("#function-figures") != everything
    assert browser.click("#clear-time").text("#function-figures") == everything


def test_the_keyboard_alone(browser, arm_page):
    browser.open(arm_page).press("DOWN", "RIGHT", "LEFT", "ENTER")
    assert "zoom" in browser.state() and browser.text("#flame-status .name") == "nested_loop"
    assert "zoom" not in browser.press("ESCAPE").state()
    browser.press("2", "/", "Jump", "ENTER", "ENTER")
    assert browser.text("main h2") == "jump_table"
    hottest = browser.text("#instruction-status .name")
    assert browser.press("]").text("#instruction-status .name") != hottest
    assert browser.press("END", "H").text("#instruction-status .name") == hottest
    assert "ret" in browser.press("/", "ret", "ENTER").text(f"#instructions {CURSOR}")
    first, end = narrowing_of(browser.press("t", "RIGHT"))
    moved, longer = narrowing_of(browser.press("RIGHT", "SHIFT+RIGHT"))
    assert moved > first and longer - moved > end - first
    assert not browser.press("ESCAPE").texts("#clear-time")
    assert "Keys" in browser.press("?").texts("main h2")


def test_the_table_sorts(browser, arm_page):
    browser.open(arm_page, view="functions")
    assert browser.text("#table .function") == "nested_loop"
    names = [row["function"] for row in browser.click("#sort-function").rows("table")]
    assert names == sorted(names) and len(names) > 10
    assert [row["function"] for row in browser.click("#sort-function").rows("table")] == names[::-1]


def test_the_address_holds_a_span_that_keys_moved(browser, arm_page):
    moved = narrowing_of(browser.open(arm_page).press("t", "RIGHT", "RIGHT", "SHIFT+RIGHT"))
    span = browser.text("#clear-time").removesuffix(" s ×").replace(" – ", ",")
    browser.state(time=span)
    assert narrowing_of(browser.reload()) == moved


@pytest.mark.parametrize("flag, has_stacks", [("-fplt", False), ("-fplt", True),
                                              ("-fno-plt", False)])
def test_enter_follows_calls_past_stubs_and_never_an_interrupt(browser, tmp_path, flag, has_stacks):
    (tmp_path / "lib.c").write_text("int work(int x) { return x * x; }\n")
    (tmp_path / "app.c").write_text(
        "int work(int); int (*hook)(int); int main(int n) { return work(n) + hook(n) + 1; }\n")
    library = build(tmp_path / "lib.c", tmp_path / "libwork.so", "-shared", "-fPIC")
    app = build(tmp_path / "app.c", tmp_path / "app", "-pie", "-fPIE", flag, library)
    listed = json.loads(hotlens("annotate", "--json", "--binary", app, "main").stdout)
    code = listed["functions"][0]["instructions"]
    ips = [(1 << 24) + int(one["address"], 16) for one in code]
    named, indirect = (at for at, one in enumerate(code)
                       if re.match(r"call|blr?\b", one["mnemonic"]))
    kernel, more = 0xffffffff81000000, ""
    stubs = re.findall(r"^0*(\w+) <work@plt>:", run(need("objdump"), "-d", app).stdout, re.M)
    if has_stacks:
        more = f"ksymbol start={kernel} size=0x100 name=handler\n"
        more += f"mmap pid=-1 mode=1 start={kernel} size=0x1000 path=[kernel.kallsyms]_text\n"
        more += "".join(f"sample mode=1 ip={kernel} chain={2**64 - 128},{kernel},{USER},{ip}\n"
                        for ip in ips)
        stub = (1 << 24) + int(stubs[0], 16)
        more += f"sample ip={stub} chain={USER},{stub},{ips[named + 1]} count=50 period=9999999\n"
    data = sampled(tmp_path / "perf.data", (app, {"main": 5, **{int(at, 16): 9 for at in stubs}}),
                   (library, {"work": 5}), events=STACKED, more=more)
    page = make_page(tmp_path, "-i", data, "--percent-limit", "0")
    for at, expected in (named, "work"), (indirect, "main"), (indirect + 1, "main"):
        browser.open(page, view="function", function="main", at=code[at]["label"])
        assert ("under" in browser.text("#instruction-status")) == has_stacks
        assert browser.press("ENTER").text("main h2") == expected


def test_the_search_in_code_finds_marks_and_counts(browser, arm_page):
    def find(text):
        return browser.press("/", text, "ENTER").text("#found")

    browser.open(arm_page, (1400, 2000), view="function", function="inlined", at="0")
    assert find("/^mix$/").startswith("1 of ")
    assert "in mix, inlined at" in browser.text("#instruction-status")
    assert find("/^30$/") == "1 of 1" and browser.text(f"#instructions {CURSOR} .label") == "30"
    assert browser.texts("[data-found] .label") == ["30"]
    line = next(text for text in browser.texts("#source .faint .text") if len(text) > 12)
    assert find(line.strip()) == "1 of 1"
    assert browser.texts(f"#source {CURSOR}[data-found] .text") == [line]
    count = int(find("/^(add|eor) /").split()[-1])
    assert count == len(browser.texts("[data-found]")) > 2
    seen = {browser.press("n").text("#found") for _ in range(count)}
    assert seen == {f"{place + 1} of {count}" for place in range(count)}
    here = browser.text("#found")
    assert browser.press("N").text("#found") != here == browser.press("n").text("#found")
    assert find("nowhere") == "no match" and not browser.texts("[data-found]")


def test_sorting_starts_at_the_top_unless_a_function_was_chosen(browser, arm_page):
    browser.open(arm_page, (1280, 500), view="functions").click("#sort-self")
    assert browser.find(f"#table {CURSOR}").get_attribute("id") == "table-0"
    assert browser.script("return document.getElementById('table').scrollTop") == 0
    chosen = browser.click("#table-2 .samples").text("aside h2")
    assert browser.click("#sort-function").text(f"#table {CURSOR} .function") == chosen


def test_the_code_tab_keeps_its_place_and_follows_a_zoom(browser, arm_page):
    browser.open(arm_page, view="function", function="inlined").press("END", "UP")
    place = browser.text("#instruction-status")
    assert browser.press("2", "3").text("#instruction-status") == place
    assert browser.press("1").click(BOXES, "jump_table").press("3").text("main h2") == "jump_table"
    browser.open(arm_page, zoom=browser.state()["zoom"])
    assert browser.press("3").text("main h2") == "jump_table"


def test_a_filler_stands_for_narrow_boxes(browser, tmp_path):
    words = toy(tmp_path, sample("f1", "f0", count=9000) + "".join(
        sample(name, "f0", count=5 + place) for place, name in enumerate(NAMES[2:])),
        events=STACKED)
    browser.open(make_page(tmp_path, *words), (1000, 600))
    wide, filler = browser.find(BOXES, "f1").rect, browser.find("#flame .filler").rect
    assert filler["x"] + filler["width"] == pytest.approx(
        wide["x"] + browser.find(BOXES, "f0").rect["width"], abs=1)
    browser.press("DOWN", "DOWN", "RIGHT")
    assert browser.texts("#flame-status span")[:2] == ["10 narrow functions", "f11, f10, f9, …"]
    assert "95 samples" in browser.text("#flame-status .figures")
    assert browser.press("a").text("aside h2") == "f0"


def test_the_thread_menu_has_the_shares_of_the_span(browser, tmp_path):
    words, samples = random_recording(tmp_path, random.Random(3), 300)
    first, end = narrowing_of(browser.open(make_page(tmp_path, *words), time="2,4", thread=2))
    periods = Counter()
    for one in samples:
        periods[one["tid"]] += one["period"] * (first <= one["time"] < end and not one["event"])
    shown = [re.search(r"\((\d)\) (.*)%", text).groups()
             for text in browser.texts("#thread [label=Threads] option")]
    assert [(int(tid), float(share)) for tid, share in shown] == \
        [(tid, near(100 * period / periods.total())) for tid, period in periods.most_common()]


def test_cache_lines_open_by_click_and_keys(browser, tmp_path):
    run(tool("make_accesses"), tmp_path / "perf.data", DATA / "x86_64/symfs/opt/shapes/shapes",
        "3000")
    browser.open(make_page(tmp_path, "-i", tmp_path / "perf.data"), view="cache")
    lines = browser.texts("#lines a")
    sharings = {row[4] for row in browser.cells("#line-fields tbody tr")} - {""}
    assert sharings and all(text.endswith(" sharing") for text in sharings)
    assert browser.click("#lines tr:nth-child(3) .count").text("main h2").endswith(lines[2])
    assert browser.press("UP", "ENTER").text("main h2").endswith(lines[1])
    last = browser.texts("#line-code a")[-1]
    assert browser.press("ENTER", "END", "ENTER").text("main h2") == last.split("+")[0]


def test_on_a_phone_a_caller_opens_with_its_name_and_hot_line_in_sight(browser, live):
    browser.open(live[1], chromium.PHONE, view="function", function="nested_loop")
    browser.script("scrollTo(0, 9999)")
    assert browser.script("return scrollY") > 300
    assert browser.click("[aria-label=Callers] a").text("main h2") != "nested_loop"
    for selector in "main h2", f"#instructions {CURSOR}":
        box = browser.script("return document.querySelector(arguments[0]).getBoundingClientRect()",
                             selector)
        assert 0 <= box["top"] < box["bottom"] <= chromium.PHONE[1], selector


def test_keys_go_on_after_a_search_and_after_more_of_a_card(browser, tmp_path):
    words = toy(tmp_path, "".join(sample(name, "f0") for name in NAMES[1:]), events=STACKED)
    browser.open(make_page(tmp_path, *words), view="functions", function="f0")
    browser.click(".card .more:not([hidden])")
    assert len(card(browser, "Callees")) == 11
    assert browser.press("HOME", "DOWN").find(f"#table {CURSOR}").get_attribute("id") == "table-1"
    browser.press("/", "f1", "ESCAPE", "END")
    assert browser.find(f"#table {CURSOR}").get_attribute("id") == "table-11"
    assert browser.press("/", "ESCAPE", "1").texts(BOXES)


@pytest.mark.parametrize("name, shown", [
    (b"[ET 0] 12 x", "[ET 0] 12 x"),
    (b"a;b \"c\" <i>'\\", "a;b \"c\" <i>'\\"),
    (b"\xff\xfe \x1b[2J \xc3\xa9", "\\xff\\xfe \\x1b[2J é"),
    (b"</script><img src=x onerror=console.log(1)><!--", None),
    (b"\\x41 __proto__ #a&b=c %41 \xe2\x80\xaeup", "\\x41 __proto__ #a&b=c %41 \\u202eup"),
])
def test_a_name_stays_whole_and_stays_text(browser, tmp_path, name, shown):
    shown, written = shown or name.decode(), quote_from_bytes(name, "")
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp/perf-1.map").write_bytes(b"%x 100 %s\n" % (BASE, name))
    data = make_recording(tmp_path / "perf.data", f"""host value={written}
        event name={written} fields=0x101a7
        comm pid=1 name={written}
        mmap pid=1 start={BASE} size=0x1000 path=//anon
        mmap pid=1 start={2 * BASE} size=0x1000 path=/{written.replace("%2F", "")}
        sample ip={BASE} chain={USER},{BASE},{2 * BASE + 1} count=7
        sample ip={BASE} time={SECOND}""")
    browser.open(make_page(tmp_path, "-i", data, "--symfs", tmp_path))
    assert shown in browser.texts(BOXES) and browser.text(".scope b") == shown
    assert browser.texts("#thread option")[1] == f"{shown} (1) 100.00%"
    assert browser.text("#total").startswith("8 samples") and shown in browser.driver.title
    browser.click("#tab-functions").click("#table a", shown)
    browser.driver.refresh()
    assert browser.settle().text("main h2") == shown
    assert shown in browser.click("#tab-about").texts("dd")
    assert not browser.texts("img, i")


def test_source_stays_text(browser, tmp_path):
    markup = '</script><img src=x onerror=console.log(1)> "\\x1b"'
    source = (ROOT / "examples/shapes.c").read_text()
    (tmp_path / "shapes.c").write_text(source.replace("0x2c1b3c6du;", f"1; // {markup}"))
    page = make_page(tmp_path, *shapes("arm64"), "--prefix", tmp_path)
    browser.open(page, view="function", function="inlined", at="30")
    assert browser.text(f"#source {CURSOR}").endswith(markup) and not browser.texts("img")


def test_the_policy_stops_any_other_script_and_any_request(running_browser, arm_page, tmp_path):
    (tmp_path / "beside.js").write_text("window.ran = true")
    page = tmp_path / "changed.html"
    page.write_text(arm_page.read_text().replace(
        "</body>", "<script>window.ran = true</script><script src=beside.js></script></body>"))
    assert not running_browser.open(page).script("return window.ran")
    complaints = running_browser.complaints()
    assert sum("Content Security Policy" in text for text in complaints) == 2
    assert (tmp_path / "beside.js").as_uri() in complaints


def test_a_page_that_is_cut_short_says_so(running_browser, arm_page, tmp_path):
    (tmp_path / "cut.html").write_bytes(arm_page.read_bytes()[:-2000])
    assert "cut short" in running_browser.open(tmp_path / "cut.html").text("[role=alert]")
    assert running_browser.complaints()


def test_a_wrong_address_falls_back(browser, arm_page):
    total = browser.open(arm_page).text("#total")
    for junk in "-1", "1e9,x", "length", "(/*.":
        state = dict.fromkeys("event thread time line at zoom search sort inline".split(), junk)
        for view in VIEWS[:3]:
            browser.script("location.hash = new URLSearchParams(arguments[0])",
                           {**state, "view": view})
            assert browser.settle().text("#total") == total
    browser.open(arm_page, view="function", function="nowhere")
    assert "no function called nowhere" in browser.text("main")


def test_what_is_left_out_is_said(browser, tmp_path):
    page = make_page(tmp_path, *ARM, "--percent-limit", "10", "--no-source")
    assert "left out" in browser.open(page, view="function", function="leaf").text("main")
    assert "below 10%" in browser.click("footer a").text("#omissions")


def test_light_dark_and_a_phones_width(browser, arm_page):
    def brightness():
        return number(browser.script("return getComputedStyle(document.body).backgroundColor")
                      .split(",")[0])

    assert browser.open(arm_page) and brightness() > 200
    assert browser.open(arm_page, size=chromium.PHONE, dark=True) and brightness() < 50
    assert browser.click("#theme") and brightness() > 200
    for view in VIEWS:
        browser.click(f"#tab-{view}")
        assert browser.script("return document.documentElement.scrollWidth") == chromium.PHONE[0]
        assert browser.find(".primary").size["height"] > 200


def test_from_a_cache_line_to_code_that_counts_only_that_line(browser, tmp_path):
    folder = corpus("synthetic/c2c")
    lines = json.loads((folder / "truth.json").read_text())["cache_lines"].values()
    page = make_page(tmp_path, "-f", "-i", folder / "perf.data", "--symfs", folder / "symfs")
    browser.open(page, view="cache")
    shown = {row[0]: row[2:] for row in browser.cells("#lines tbody tr")}
    peeked = 0
    for line in lines:
        counts = Counter(line["counts"])
        contended = counts["load_local_hitm"] + counts["load_remote_hitm"]
        stores = counts["store_l1_hit"] + counts["store_l1_miss"]
        if not contended:
            assert line["runtime_address"] not in shown
            continue
        assert list(map(number, shown[line["runtime_address"]][:3])) == \
            [contended, line["samples"] - stores, stores]
        for access in (access for access in line["accesses"] if access["function"] == "peek"):
            browser.click("#tab-cache").click("#lines a", line["runtime_address"])
            browser.click("#line-code a", "peek+0x0")
            assert f"{access['samples']:,} samples" in browser.text("#instruction-status")
            assert line["runtime_address"] in browser.text("#clear-line")
            peeked += 1
    assert peeked == 2
    assert "false sharing: board.produced, board.consumed" in [row[-1] for row in shown.values()]
    assert re.search(r"1830 loads, \d+ cycles", browser.click("#clear-line").text("#instructions"))


def test_a_lines_share_is_of_all_lines_and_not_only_the_listed(browser, tmp_path):
    run(tool("make_accesses"), tmp_path / "perf.data", DATA / "x86_64/symfs/opt/shapes/shapes",
        "30000")
    text = hotlens("c2c", "report", "--stdio", cwd=tmp_path).stdout
    reported = re.findall(r"^ +\d+ +(0x\w+) +\S+ +\d+ +([\d.]+%) ", text, re.M)
    browser.open(make_page(tmp_path, "-i", tmp_path / "perf.data"), view="cache")
    assert len(reported) > 100 and "the worst 100" in browser.text("footer")
    assert [tuple(row[:2]) for row in browser.cells("#lines tbody tr")] == reported[:100]


def columns_of(browser):
    """The cells that are not blank in the columns of the whole recording, by their titles."""
    titles, cells = browser.texts(".heading .figure"), browser.texts("#instructions .figure")
    return {title.strip(): [cell.strip() for cell in cells[at::len(titles)] if cell]
            for at, title in enumerate(titles)}


def test_branch_stacks_give_the_columns_of_the_text(browser, tmp_path):
    words = ["-f", "-i", corpus("public/lbr-cycles-4.13.data"), "--symfs", corpus("public/symfs")]
    browser.open(make_page(tmp_path, *words), (1400, 4000), view="function", function="main")
    columns = columns_of(browser)
    assert list(columns) == ["Taken%", "Miss%", "IPC", "Cycles", "Min", "Max"]
    text = hotlens("annotate", *words, "--branches", "main").stdout
    cycles = re.findall(r" (\d+) +(\d+) +(\d+) ", text)
    assert list(zip(columns["Cycles"], columns["Min"], columns["Max"])) == cycles != []


@pytest.mark.parametrize("name, option, title, group, member", [
    ("etm", "--exact", "Runs", "exact", "runs"), ("c2c", "--memory", "Loads", "accesses", "loads")])
def test_columns_are_those_of_json(browser, tmp_path, name, option, title, group, member):
    folder = corpus(f"synthetic/{name}")
    words = ["-i", folder / "perf.data", "--symfs", folder / "symfs"]
    function = json.loads(hotlens("annotate", *words, "--json", option).stdout)["functions"][0]
    browser.open(make_page(tmp_path, *words), (1400, 4000), view="function",
                 function=function["name"])
    figures = [row[group][member] for row in function["instructions"] if group in row]
    shown = [int(cell) for cell in columns_of(browser)[title] if cell != "-"]
    assert shown == [figure for figure in figures if figure] != []


def against_baseline(folder, symbols, old, new):
    """Two builds' samples by function, under main. One --symfs has the functions of both."""
    for name, samples in ("old", old), ("new", new):
        toy(folder, "".join(sample(f"f{symbols.index(symbol) + 1}", "f0", count=count, period=1000)
                            for symbol, count in samples.items()), events=STACKED)
        (folder / "perf.data").rename(folder / name)
    (folder / "tmp/perf-1.map").write_text("".join(
        f"{BASE + 0x100 * place:x} 100 {symbol}\n"
        for place, symbol in enumerate(["main", *symbols])))
    return make_page(folder, "-i", folder / "new", "--baseline", folder / "old", "--symfs", folder)


def colours(browser):
    return dict(browser.script("return [...document.querySelectorAll(arguments[0])]"
                               ".map((box) => [box.textContent, box.className])", BOXES))


def test_only_what_changed_is_coloured_against_a_baseline(browser, tmp_path):
    old = {"split.isra.0": 1000, "split.isra.0.cold": 2000, "gone": 300}
    new = {"split": 1010, "split.cold": 500, "fresh": 400}
    browser.open(against_baseline(tmp_path, [*old, *new], old, new))
    assert colours(browser) == {"all": "less", "main": "less", "split": "noise",
                                "split.cold": "less", "fresh": "more"}
    rows = browser.rows("table")
    assert [(row["function"], row["change"]) for row in rows] == [
        ("split.cold", "−1.50 ms"), ("fresh", "+400 µs"), ("gone", "−300 µs"),
        ("split", "+10.0 µs ~")]
    compared = hotlens("diff", tmp_path / "old", tmp_path / "new", "--symfs", tmp_path).stdout
    for row in rows:
        assert re.search(rf" {row['margin'].replace(' µ', 'u')} .* {row['function']}$", compared,
                         re.M)
    assert colours(browser.click("#widths"))["gone"] == "less"
    assert "only the baseline" in browser.click("#table a", "gone").text("main")
    assert browser.click("#tab-flame").text("#total").startswith("1,910 samples")


@pytest.mark.parametrize("lost", ["", "record type=2 words=100,9\n"])
def test_the_margins_are_diffs_where_periods_vary(browser, tmp_path, lost):
    old, new, *words = varying_periods(tmp_path, 1, lost)
    browser.open(make_page(tmp_path, "--baseline", old, "-i", new, *words))
    compared = json.loads(hotlens("diff", "--json", old, new, *words).stdout)["tables"][0]["rows"]
    changes = {row["keys"]["symbol"]: row["changes"][0] for row in compared}
    rows = browser.rows("table")
    assert len(rows) == len(changes) == 6
    for row in rows:
        change = changes[row["function"]]
        assert row["change"].endswith("~") == (change["verdict"] == "noise")
        for column, figure in [("margin", change["high"] - change["change"]),
                               ("before", change["before"]), ("after", change["after"])]:
            number, unit = re.fullmatch(r"([\d.]+)\s([kM])", row[column]).groups()
            assert float(number) * (1e6 if unit == "M" else 1e3) == pytest.approx(figure, rel=0.005)


@pytest.mark.parametrize("before, after", [(3, 4), (2, 2), (2, 1), (1, 5)])
def test_several_runs_a_side_have_the_means_and_margins_of_diff(browser, tmp_path, before, after):
    chance = random.Random(before)
    old, new = ([made_up(tmp_path / f"{side}{run}", {
        "steady": 400, "drifting": chance.randint(300, 900), "rare": run % 2,
        f"grown<{side}>": chance.randint(990, 1010) * (1 + (side == "new"))})
        for run in range(count)] for side, count in (("old", before), ("new", after)))
    browser.open(make_page(tmp_path, *(f"--baseline={path}" for path in old),
                           *(f"--input={path}" for path in new), "--symfs", tmp_path))
    compared = json.loads(hotlens("diff", "--json", *old, "--vs", *new, "--symfs", tmp_path).stdout)
    changes = {row["keys"]["symbol"].replace("…", "new"): row["changes"][0]
               for row in compared["tables"][0]["rows"]}
    rows = browser.rows("table")
    assert {row["function"] for row in rows} == set(changes) and len(rows) == 4
    for row in rows:
        change = changes[row["function"]]
        assert row["change"].endswith("~") == (change["verdict"] == "noise")
        for column, figure in [("margin", change["high"] - change["change"]),
                               ("before", change["before"]), ("after", change["after"])]:
            unit = {"s": 1e9, "ms": 1e6, "µs": 1e3, "ns": 1}[row[column].split()[1]]
            assert number(row[column]) * unit == pytest.approx(figure, rel=0.006)
    assert (colours(browser)["steady"], colours(browser)["grown<new>"]) == ("noise", "more")
    assert browser.click("#table a", "steady").text("#function-figures").count(f"{400 * after:,} ")


def test_a_cold_part_of_one_build_counts_with_its_function(browser, tmp_path):
    old = made_up(tmp_path / "old", {"split": 600, "split.cold": 400})
    new = made_up(tmp_path / "new", {"split": 1000}, pid=2)
    page = make_page(tmp_path, "-i", new, "--baseline", old, "--symfs", tmp_path)
    assert colours(browser.open(page)) == {"all": "noise", "split": "noise"}


@pytest.mark.parametrize("stripped, rebuilt, rows", [
    ("old new", True, 1), ("old", True, 1), ("new", True, 1), ("old new", False, 2), ("", True, 2)])
def test_code_without_names_does_not_seem_to_change(browser, tmp_path, stripped, rebuilt, rows):
    for side in "old", "new":
        (tmp_path / side).mkdir()
        (tmp_path / "app.c").write_text(
            "int added(int x) { return x * x; }\n" * (rebuilt and side == "new") +
            "int one(void) { return 1; }\nint two(void) { return 2; }\nint main(void) {}\n")
        app = build(tmp_path / "app.c", tmp_path / side / "app", "-pie", "-fPIE")
        counts = {addresses(app)[name][0]: count for name, count in [("one", 900), ("two", 300)]}
        if side in stripped:
            run(need("strip"), app)
        sampled(tmp_path / f"{side}.data", (app, counts))
    browser.open(make_page(tmp_path, "-i", tmp_path / "new.data", "--baseline",
                           tmp_path / "old.data"))
    assert set(colours(browser).values()) == {"noise"} and len(colours(browser)) == rows + 1
    assert len(browser.rows("table")) == rows and ("[app]" in colours(browser)) == (rows == 1)
    if rows == 1:
        shown = browser.click("#table a", "[app]").text("main")
        assert "no names to match" in shown and "0 samples" not in shown
