"""Folding into the user's code, short and typed names, the flame graph, and the hot stretches."""
import platform
import random
import re
from collections import Counter

import pytest
from diff_support import symbols
from documents import document
from harness import build, hotlens, make_recording, need, run
from html_support import make_page
from terminal import Terminal
from test_distinct_names import folded, recording
from toy import BASE, CHAINED, PROCESS, USER, cells, counts

LEXER = "json::detail::lexer<std::map<std::string, std::vector<int> >, {}>::{}"
GET_INT, GET_LONG, SCAN = (LEXER.format(*words) for words in
                           (("int", "get"), ("long", "get"), ("int", "scan")))
MAIN, WORK = "py::main:/home/me/shop/app/main.py", "py::Cart.total:/home/me/shop/app/cart.py"
METHOD = "example.com/shop/cart.(*Cart).Add"
OWN = [MAIN, WORK, METHOD, GET_INT, GET_LONG, SCAN, "scan"]
RUNTIME = ["py::_run_code:<frozen runpy>", "py::dumps:/usr/lib/python3.12/json/__init__.py",
           "Builtin:ArrayMap", "JS:*read node:fs:12:3"]
NAMES = OWN + RUNTIME


def jit_recording(folder, stacks):
    """`stacks` maps tuples of names, outermost first, to counts of samples."""
    (folder / "tmp").mkdir()
    (folder / "tmp/perf-1.map").write_text(
        "".join(f"{BASE + index * 256:x} 100 {name}\n" for index, name in enumerate(NAMES)))
    script = f"event name=cpu-clock fields={CHAINED}\n{PROCESS}"
    for stack, count in stacks.items():
        chain = [str(BASE + NAMES.index(name) * 256 + 8) for name in reversed(stack)]
        script += f"sample ip={chain[0]} chain={USER},{','.join(chain)} period=1 count={count}\n"
    return ["-i", make_recording(folder / "perf.data", script), "--symfs", folder]


def figures(data, *words):
    text = hotlens("report", "--stdio", "-t", "|", "-g", "none", "-n", "-s", "sym", *data, *words)
    return cells(text.stdout)


@pytest.mark.parametrize("seed", range(6))
def test_folding_and_shortening_keep_every_total(tmp_path, seed):
    chance = random.Random(seed)
    stacks = {tuple(chance.choices(NAMES, k=chance.randint(1, 6))): chance.randint(1, 9)
              for _ in range(40)}
    data, total = jit_recording(tmp_path, stacks), sum(stacks.values())
    for option, own in ("--own-code", OWN), ("--own-code=shop/", [MAIN, WORK, METHOD]):
        expected, itself, under = Counter(), Counter(), Counter()
        for stack, count in stacks.items():
            kept = [name for name in stack if name in own] or stack[-1:]
            expected[";".join(kept)] += count
            itself[kept[-1]] += count
            under.update(dict.fromkeys(kept, count))
        assert folded(data, option) == expected
        assert counts(*data, option, "--no-children", keys="sym") == itself
        rows = figures(data, option)
        assert {row[3]: (row[0], int(row[2])) for row in rows} == {
            name: (f"{100 * count / total:.2f}%", itself[name]) for name, count in under.items()}
        short = figures(data, option, "--short-names")
        assert [row[:3] for row in short] == [row[:3] for row in rows]
        assert len({row[3] for row in short}) == len(rows)


@pytest.fixture
def shop(tmp_path):
    return jit_recording(tmp_path, {
        (RUNTIME[0], MAIN, WORK, RUNTIME[1]): 40, (RUNTIME[0], MAIN, METHOD, GET_INT): 30,
        (RUNTIME[0], MAIN, GET_LONG): 20, (RUNTIME[0], MAIN, SCAN): 7, (RUNTIME[0], "scan"): 3})


def test_a_pattern_that_matches_nothing_folds_nothing(shop):
    done = hotlens("report", "--stdio", *shop, "--own-code=nowhere")
    assert "nothing is folded" in done.stderr
    assert done.stdout == hotlens("report", "--stdio", *shop).stdout


@pytest.mark.parametrize("typed, meant", [
    ("lexer::get", {GET_INT: 30, GET_LONG: 20}), ("get", {GET_INT: 30, GET_LONG: 20}),
    ("lexer<…long>::get", {GET_LONG: 20}), ("scan", {"scan": 3}), ("lexer::scan", {SCAN: 7}),
    ("et", {}), ("parser::get", {})])
def test_every_filter_takes_the_same_names(shop, typed, meant):
    assert counts(*shop, "-S", typed, "--no-children", keys="sym,comm").total() == sum(
        meant.values())
    lines = hotlens("script", "-G", "-F", "ip,sym", "-S", typed, *shop).stdout.splitlines()
    assert Counter(line.split(None, 1)[1] for line in lines) == meant
    if meant:
        compared = hotlens("diff", "-S", typed, "-s", "sym", shop[1], shop[1], *shop[2:]).stdout
        assert ("get" in compared.partition("Symbol")[2]) == ("get" in typed)
        assert {stack.split(";")[-1]: n for stack, n in folded(shop, "-S", typed).items()} == meant


@pytest.mark.parametrize("typed, samples", [
    ("Add", 30), ("Cart.Add", 30), ("(*Cart).Add", 30), ("total", 40),
    ("py::Cart.total:cart.py", 40), ("main", 97)])
def test_callers_are_found_by_the_same_rule(shop, typed, samples):
    assert sum(folded(shop, "--caller", typed).values()) == samples
    assert hotlens("script", "-G", "--caller", typed, *shop).stdout.count("\n") == samples
    stopped = hotlens("script", "-F", "ip,sym", "--stop-bt", typed, *shop).stdout
    assert stopped.count("_run_code") == 100 - samples


@pytest.mark.parametrize("leaf", ["_start", "py::tail"])
def test_a_script_that_only_calls_comes_before_inlined_code_that_never_ran(tmp_path, leaf):
    source = tmp_path / "host.c"
    source.write_text("static inline int parse(volatile int *n) { return *n * 3; }\n"
                      "int main(int count, char **words) { return parse(&count) + !words; }\n")
    host = build(source, tmp_path / "python3.13", "-O2", "-g", "-no-pie")
    start = int(re.search(r"(\w+) T _start", run(need("nm"), host).stdout)[1], 16)
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp/perf-1.map").write_text(
        f"{BASE:x} 100 py::parse:/app/run.py\n{BASE + 256:x} 100 py::tail:/app/run.py\n")
    ip = start if leaf == "_start" else BASE + 256
    data = make_recording(tmp_path / "perf.data", (
        f"event fields={CHAINED}\n{PROCESS}"
        f"mmap pid=1 start={start & ~0xfffff} size=0x10000 path=/python3.13\n"
        f"sample ip={start} chain={USER},{start},{BASE + 8}\nsample ip={ip}\n"))
    done = hotlens("annotate", "--stdio", "-i", data, "--symfs", tmp_path, "parse", status=1)
    assert "py::parse:/app/run.py has no samples" in done.stderr and "inlined" not in done.stderr
    assert "Python interprets its functions" in done.stderr


def test_profiles_for_compilers_are_not_folded(shop):
    done = hotlens("export", "--format", "llvm", "--own-code", *shop, status=1)
    assert "--own-code" in done.stderr


def test_the_svg_has_short_labels_and_whole_titles(shop):
    svg = hotlens("export", "--format", "svg", *shop).stdout
    assert ">lexer&lt;…long&gt;::get</text>" in svg
    assert "<title>" + GET_LONG.replace("<", "&lt;").replace(">", "&gt;") in svg


@pytest.mark.slow
def test_the_browser_shortens_folds_and_draws_the_flame_graph(shop):
    with Terminal("report", *shop, size=(100, 24)) as terminal:
        assert "lexer<…int>::get" in terminal.press(see="lexer<…long>::get")
        terminal.press("W", see="json::detail::lexer<std::map")
        screen = terminal.press("W", "O", see="own code, with", lose="_run_code")
        assert re.search(r"40\.00% +40\.00%.* py::Cart\.total:cart\.py", screen)
        boxes = terminal.press("G", see="▸all").splitlines()
        row = next(line for line in boxes if "│py::Cart.total" in line)
        assert [found.start() for found in re.finditer("│", row)] == [0, 40, 70, 90]
        assert row[90:].rstrip() == "│scan"
        terminal.press("Down", "Down", "Right", see=f"30.00%, itself 0.00%  {METHOD}")
        terminal.press("Enter", see="Esc zoom out", lose="Cart.total")
        terminal.press("Escape", see="Cart.total")
        terminal.press("/", "::get", "Enter", see="'::get' is in 50.00%")
        terminal.press("n", see="20.00%, itself 20.00%")


@pytest.mark.slow
@pytest.mark.parametrize("words", [[], ["--no-children", "-g", "callee"], ["--own-code"]])
def test_the_key_folds_and_unfolds_in_the_flame_graph_and_under_a_zoom(shop, words):
    with Terminal("report", *shop, *words, size=(100, 24)) as terminal:
        if "--own-code" in words:
            terminal.press(see="own code, with")
            terminal.press("O", lose="own code, with")
        terminal.press("G", see="_run_code")
        terminal.press("O", see="own code, with", lose="_run_code")
        terminal.press("Down", "Down", see=f"40.00%, itself 40.00%  {WORK}")
        terminal.press("O", see="_run_code", lose="own code, with")
        terminal.press("q", "/", "total", "Enter", see="symbols with 'total'")
        for _ in range(2):
            screen = terminal.press("O", see="own code, with")
            assert re.search(r"40\.00% +toy .*Cart\.total", screen) and "lexer" not in screen
            screen = terminal.press("O", lose="own code, with")
            assert not re.search(r"40\.00% +toy", screen) and "lexer" not in screen
        terminal.press("Escape", "O", see="lexer<…long>::get", lose="dumps")


@pytest.mark.slow
def test_the_key_says_when_there_is_nothing_to_fold_into(tmp_path):
    with Terminal("report", *jit_recording(tmp_path, {tuple(RUNTIME): 3})) as terminal:
        screen = terminal.press("O", see="No function lies outside")
        assert "own code, with" not in screen and "_run_code" in screen


@pytest.mark.slow
def test_a_zoom_into_what_an_option_selects_is_said_once(shop):
    with Terminal("report", *shop, "-s", "comm,sym", "-c", "toy,other") as terminal:
        terminal.press(see="only command toy,other")
        assert terminal.press("t", lose="other").count("only command toy") == 1


@pytest.mark.slow
def test_the_page_folds_as_the_report_does(shop, tmp_path):
    chromium = pytest.importorskip("chromium", reason="python3-selenium is not installed")
    need("chromium"), need("chromedriver")

    def rows(browser):
        return {row["function"]: (row["total"], row["self"]) for row in browser.rows("table")}

    def reported(*words):
        return {row[3]: (row[0], row[1]) for row in figures(shop, *words)}
    with chromium.Chromium() as browser:
        browser.open(make_page(tmp_path, *shop, "--own-code"), view="functions")
        assert rows(browser) == reported("--own-code", "--short-names")
        browser.press("W")
        assert rows(browser) == reported("--own-code")
        browser.press("O")
        assert rows(browser) == reported()
        browser.press("O", "W", "1")
        assert "lexer<…long>::get" in browser.texts("#flame [role=treeitem]")
        assert not any("_run_code" in text for text in browser.texts("#flame [role=treeitem]"))
        assert browser.complaints() == []


@pytest.mark.slow
def test_a_key_gives_the_svg_whole_names(shop, tmp_path):
    chromium = pytest.importorskip("chromium", reason="python3-selenium is not installed")
    need("chromium"), need("chromedriver")
    hotlens("export", "-o", tmp_path / "a.svg", *shop)
    with chromium.Chromium() as browser:
        browser.driver.get((tmp_path / "a.svg").as_uri())
        browser.find("g text", "lexer<…long>::get").click()
        assert "lexer<…long>::get" in browser.texts("g text")
        browser.actions().send_keys("W").perform()
        assert GET_LONG in browser.texts("g text")


@pytest.mark.slow
def test_start_up_frames_do_not_fill_the_first_screen(tmp_path):
    starts = "".join(f"void __libc_start{n}(void) {{ cell += {n + 101}; }}\n" for n in range(6))
    (tmp_path / "app.c").write_text(f"volatile int cell;\n{starts}int main() {{ cell += 107; }}")
    program = build(tmp_path / "app.c", tmp_path / "app", "-g0")
    found = symbols(program)
    names = [*(f"__libc_start{n}" for n in range(6)), "main"]
    data = recording(tmp_path, [program], [(0, found[name][0] + 1) for name in names])
    with Terminal("report", *data) as terminal:
        screen = terminal.press(see="6 start-up frames are hidden")
        assert "main" in screen and "__libc" not in screen
        assert terminal.press("U", lose="hidden").count("__libc_start") == 6


@pytest.mark.slow
def test_a_chain_that_only_passes_time_on_leaves_room_for_its_last_function(tmp_path):
    links = [f"link{n}" for n in range(30)]
    (tmp_path / "app.c").write_text("volatile int cell;" + "".join(
        f"void {name}(void) {{ cell += {n + 101}; }}\n"
        for n, name in enumerate([*links, "hot", "left", "right"])) + "int main() {}")
    program = build(tmp_path / "app.c", tmp_path / "app", "-g0")
    found = symbols(program)
    data = recording(tmp_path, [program], *(
        [(0, found[name][0] + 1) for name in (*links, "hot", leaf)] for leaf in ("left", "right")))
    with Terminal("report", *data, size=(100, 24)) as terminal:
        screen = terminal.press(see="30 frames that only pass their time on are hidden")
        assert re.findall(r"\[\.\] (\w+)", screen) == ["hot", "right", "left"]
        terminal.press("U", "Home", see="link0")


@pytest.mark.slow
def test_folding_leaves_the_cursor_on_an_own_function_or_at_the_top(tmp_path):
    data = jit_recording(tmp_path, {(MAIN, WORK, RUNTIME[2]): 60, (MAIN, SCAN): 30,
                                    (MAIN, GET_INT): 9, (RUNTIME[2],): 1})
    with Terminal("report", *data, "--no-children") as terminal:
        terminal.press(see="ArrayMap")
        terminal.press("O", see="own code, with")
        terminal.cursor_on("Cart.total")
        terminal.press("Down", "O", lose="own code, with")
        terminal.cursor_on("scan")


@pytest.mark.parametrize("arguments, is_demangled", [
    ("i" * 1000, True), ("9long_name" * 400, True), ("P" * 300 + "i" * 700 + "S_" * 50, True),
    ("1aI" * 2000 + "i" + "E" * 2000, False), ("i" * 9000, False),
    ("1aIiE" * 800 + "RT_" * 1300, False)], ids=range(6))
def test_symbols_of_thousands_of_bytes_are_demangled(tmp_path, arguments, is_demangled):
    name = f"_Z5matchI{arguments}Evv"
    (tmp_path / "app.c").write_text(f"void {name}(void) {{}} int main() {{}}")
    program = build(tmp_path / "app.c", tmp_path / "app", "-g0")
    data = recording(tmp_path, [program], [(0, symbols(program)[name][0])])
    shown, = counts(*data, "--no-children", keys="sym")
    assert shown.startswith("match<" if is_demangled else "_Z5match")


def test_annotate_and_diff_shorten_names_when_asked(tmp_path):
    (tmp_path / "app.cpp").write_text("""#include <map>
        volatile int cell;
        namespace shop { template <class T, int N> struct cart {
            static void add() { cell *= 7777 + N; }
            __attribute__((noinline)) static void sum() { cell *= 77 + N; }
            __attribute__((noinline)) static void pay() { add(); sum(); cell++; } }; }
        int main() { shop::cart<std::map<int, long>, 1>::pay();
                     shop::cart<std::map<int, long>, 2>::sum(); }""")
    program = build(tmp_path / "app.cpp", tmp_path / "app")
    data = recording(tmp_path, [program], *([(0, at)] for at in addresses(program, "imul")))
    for form in "--stdio", "--stdio2", "--explain":
        whole, short = (hotlens("annotate", form, "--no-source", "pay", *data, *words).stdout
                        for words in ([], ["--short-names"]))
        assert "std::less" in whole and "std::less" not in short
        assert "cart<…>::pay" in short and "cart<…>::sum" in short
        assert whole.count("\n") == short.count("\n")
    assert "in cart<…>::add" in short
    table = hotlens("diff", "--short-names", data[1], data[1], *data[2:]).stdout
    names = re.findall(r"\[\.\] (.*\S)", table)
    assert "cart<…>::pay" in names and len(set(names)) == len(names) > 1 and "less" not in table
    for words in ["annotate", *data], ["diff", data[1], data[1]]:
        assert "--json" in hotlens(*words, "--short-names", "--json", status=1).stderr


@pytest.mark.slow
def test_names_that_part_beyond_the_screens_edge_lose_their_middle(tmp_path):
    stem = "__pyx_pw_5numpy_6random_6mtrand_11RandomState_with_a_good_deal_more_"
    names = [stem + "randn", stem + "standard_normal", "another_" + stem]
    (tmp_path / "app.c").write_text("volatile int cell;" + "".join(
        f"void {name}(void) {{ cell += {n + 101}; }}\n" for n, name in enumerate(names)) +
        "int main() {}")
    program = build(tmp_path / "app.c", tmp_path / "app", "-g0")
    data = recording(tmp_path, [program], *([(0, symbols(program)[name][0])] for name in names))
    with Terminal("report", *data, size=(100, 24)) as terminal:
        shown = re.findall(r"\[\.\] (.*)", terminal.press(see="another_"))
        assert [name.partition("…")[2] for name in shown] == [
            "", "al_more_standard_normal", "al_more_randn"]


def addresses(program, pattern):
    """The addresses of the instructions whose line of objdump matches."""
    if platform.machine() != "x86_64":
        pytest.skip("the test reads x86 code")
    text = run(need("objdump"), "-d", "--no-show-raw-insn", program).stdout
    return [int(line.split(":")[0], 16) for line in text.splitlines() if re.search(pattern, line)]


@pytest.mark.slow
def test_inlined_library_code_belongs_to_the_users_function_and_line(tmp_path):
    (tmp_path / "sum.cpp").write_text("""#include <numeric>
        static inline long total(long *first, long *end) {
            return std::accumulate(first, end, 1L, std::multiplies<long>()); }
        long cells[99];
        int main(int count, char **) { return total(cells, cells + count); }""")
    program = build(tmp_path / "sum.cpp", tmp_path / "sum")
    data = recording(tmp_path, [program], [(0, addresses(program, "imul")[0])])
    assert counts(*data, "--no-children", keys="sym") == {"main": 1}
    assert counts(*data, "--own-code", "--no-children", keys="sym") == {"total (inlined)": 1}
    assert folded(data, "--own-code") == {"main;total": 1}
    innermost, = counts(*data, "--inline-self", "--no-children", keys="sym")
    assert "operator()" in innermost
    assert re.search(r"loop \S+ at sum.cpp:3\n", hotlens("annotate", "--loops", *data).stdout)


def test_the_copies_of_an_inlined_function_are_one_row_with_self_time(tmp_path):
    (tmp_path / "app.c").write_text("""volatile int cell;
        static inline void scale(void) { cell *= 7777; }
        __attribute__((noinline)) void other(void) { scale(); cell++; }
        int main(void) { scale(); other(); }""")
    program = build(tmp_path / "app.c", tmp_path / "app")
    data = recording(tmp_path, [program], *([(0, at)] for at in addresses(program, "imul")))
    assert ["100.00%", "100.00%", "3", "scale (inlined)"] in figures(data, "--inline-self")
    assert {"scale (inlined in main)", "scale (inlined in other)"} < {
        row[3] for row in figures(data, "--short-names")}


@pytest.mark.slow
def test_growing_gos_stack_is_no_loop(tmp_path):
    (tmp_path / "main.go").write_text("""package main
type R struct{ n int }
//go:noinline
func (r *R) leaf(i int) int { return r.n * i }
//go:noinline
func (r *R) straight(i int) int { return r.leaf(i) + r.leaf(i+1) }
func main() { r := &R{3}; for i := 0; i < r.n; i++ { println(r.straight(i)) } }
""")
    run(need("go"), "build", "-o", "app", "main.go", cwd=tmp_path, env={"CGO_ENABLED": "0"})
    for name, loops in ("straight", 0), ("main.main", 1):
        text = hotlens("annotate", "--loops", "--binary", tmp_path / "app", name).stdout
        assert "runtime.morestack" in text
        assert len(re.findall(r"^ *(?:loop|cycle) \w+-", text, re.M)) == loops


@pytest.fixture
def machine(tmp_path):
    """Has 1 + 2 samples in case 2, 3 in case 7, and 4 + 5 + 6 under the call of case 9."""
    cases = "".join(f"case {n}: cell = cell * {1001 + 2 * n}; cell ^= {0x5500 + n}; break;\n"
                    for n in range(9))
    (tmp_path / "machine.c").write_text(f"""volatile int cell;
        __attribute__((noinline)) void slow(void) {{ cell *= 7777; }}
        int main(int count, char **words) {{
            while (count--) switch (words[0][count]) {{ {cases} case 9: slow(); cell++; }} }}""")
    program = build(tmp_path / "machine.c", tmp_path / "machine")
    own = [[(0, addresses(program, word)[0])] for word in ("imul.*0x3ed,", "0x5502,", "0x3f7,")]
    call = [(0, addresses(program, "call.*<slow>")[0] + 5), (0, addresses(program, "0x1e61,")[0])]
    return recording(tmp_path, [program], *own, call, call, call)


def test_cases_have_totals_and_cold_stretches_are_left_out(machine):
    whole = hotlens("annotate", "--explain", "main", *machine).stdout
    hot = hotlens("annotate", "--explain", "--hot", "main", *machine).stdout
    for text in whole, hot:
        assert dict(re.findall(r"case (\d): +// (.*)", text)) == {
            "2": "50.00% in all", "7": "50.00% in all", "9": "0.00% in all, 71.43% with calls"}
    assert "0x5505" in whole and "0x5505" not in hot and "cold instructions" in hot
    with_figures = re.compile(r"^ +\d+\.\d\d .*", re.M)
    assert with_figures.findall(hot) == with_figures.findall(whole)


def test_json_has_the_totals_of_cases(machine):
    function, = document("annotate", "--json", "--calls", "main", *machine)["functions"]
    totals = {one["cases"][0].get("first"): [one[name][0]["samples"]
                                             for name in ("case_total", "case_with_calls")]
              for one in function["instructions"] if "cases" in one}
    assert {case: sums for case, sums in totals.items() if any(sums)} == {
        2: [3, 3], 7: [3, 3], 9: [0, 15]}


@pytest.mark.slow
def test_the_page_has_the_totals_of_cases(machine, tmp_path):
    chromium = pytest.importorskip("chromium", reason="python3-selenium is not installed")
    need("chromium"), need("chromedriver")
    with chromium.Chromium() as browser:
        browser.open(make_page(tmp_path, *machine), size=(1280, 3000), view="function",
                     function="main")
        assert {text for text in browser.texts(".remark.case") if "%" in text} == {
            "case 2: 50.00% in all", "case 7: 50.00% in all",
            "case 9: 0.00% in all, 71.43% with calls"}


@pytest.mark.slow
def test_the_pages_difference_folds_as_diff_does(tmp_path):
    chromium = pytest.importorskip("chromium", reason="python3-selenium is not installed")
    need("chromium"), need("chromedriver")
    for name, stacks in ("old", {(MAIN, WORK, RUNTIME[1]): 40, (MAIN, SCAN, RUNTIME[2]): 9}), \
            ("new", {(MAIN, WORK, RUNTIME[2]): 300, (MAIN, WORK): 5, (RUNTIME[3],): 2}):
        (tmp_path / name).mkdir()
        jit_recording(tmp_path / name, stacks)
    old, new, *files = tmp_path / "old/perf.data", tmp_path / "new/perf.data", "--symfs", \
        tmp_path / "new"

    def shown(browser):
        return {row["function"]: tuple(int(row[side].split()[0]) for side in ("before", "after"))
                for row in browser.rows("table")}

    def compared(*words):
        rows = document("diff", "--json", old, new, *files, *words)["tables"][0]["rows"]
        return {row["keys"]["symbol"]: tuple(side["runs"][0]["period"] for side in row["sides"])
                for row in rows}
    with chromium.Chromium() as browser:
        browser.open(make_page(tmp_path, "--baseline", old, "-i", new, *files), view="difference")
        assert shown(browser.press("W")) == compared()
        assert shown(browser.press("O")) == compared("--own-code") == {
            WORK: (40, 305), SCAN: (9, 0), RUNTIME[3]: (0, 2)}
        assert not any("dumps" in text for text in browser.texts("#flame [role=treeitem]"))
        assert browser.complaints() == []


@pytest.mark.slow
def test_the_hottest_instruction_may_be_a_call(machine):
    with Terminal("report", *machine, size=(100, 60)) as terminal:
        terminal.press(see="slow")
        terminal.press("G", "Down", "a", see="Hottest loops")
        terminal.cursor_on("call")
        terminal.press("z", see="cold instructions", lose="0x5505")
        terminal.press("C", "H")
        terminal.cursor_on("0x3f7")


def test_a_script_in_another_checkout_has_the_same_functions(tmp_path):
    names = ["py::main:{}/run.py", "py::<module>:{}/shop/__init__.py",
             "py::<module>:{}/bank/__init__.py", "JS:*total {}/lib/cart.js:12:3",
             "py::dumps:/usr/lib/python3.12/json/__init__.py"]
    (tmp_path / "tmp").mkdir()
    for pid, root in (1, "/ci/base"), (2, "/home/me/work/change"):
        (tmp_path / f"tmp/perf-{pid}.map").write_text("".join(
            f"{BASE + index * 256:x} 100 {name.format(root)}\n"
            for index, name in enumerate(names)))
        make_recording(tmp_path / str(pid), f"event name=cpu-clock fields={CHAINED}\n" + re.sub(
            r"([pt]id)=1\b", rf"\1={pid}", PROCESS + "".join(
                f"sample pid=1 tid=1 ip={BASE + n * 256} period=1 count={n + 10 * pid} "
                f"chain={USER},{BASE + n * 256},{BASE + 8}\n" for n in range(1, 5))))
    rows = document("diff", "--json", "--children", "--symfs", tmp_path, tmp_path / "1",
                    tmp_path / "2")["tables"][0]["rows"]
    assert {row["keys"]["symbol"]: [side["runs"][0]["samples"] for side in row["sides"]]
            for row in rows} == {
        "py::main:…/run.py": [50, 90], "py::<module>:…/shop/__init__.py": [11, 21],
        "py::<module>:…/bank/__init__.py": [12, 22], "JS:*total …/lib/cart.js:12:3": [13, 23],
        names[4]: [14, 24]}


def test_a_warning_about_a_binary_names_the_merged_recordings_that_have_it(tmp_path):
    words = []
    for name, binaries in ("a", ["all", "one"]), ("b", ["all", "two"]), ("c", ["all", "two"]):
        words += ["-i", make_recording(tmp_path / name, "event name=cycles\n" + "".join(
            f"mmap start={BASE} size=0x1000 offset=0 path=/gone/{binary}\nsample ip={BASE}\n"
            for binary in binaries))]
    assert f"/gone/all, /gone/one (in {tmp_path}/a), /gone/two (in {tmp_path}/b and 1 more)." in \
        hotlens("report", "--stdio", *words).stderr
