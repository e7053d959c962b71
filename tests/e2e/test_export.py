"""export: every format against its reader, a known profile and the report."""
import gzip
import json
import os
import pty
import random
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from export_readers import (SVG, firefox_profiler, parse_pprof, pprof, pprof_stacks, read_firefox,
                            read_folded, read_svg, svg_boxes, unescape)
from harness import DATA, HOTLENS, build, corpus, hotlens, need, record, run, shapes
from toy import BASE, CHAINED, NAMES, TIMED, USER, address, counts, sample, toy

FORMATS = ["folded", "svg", "pprof", "firefox"]
ONE_EVENT = f"event name=cycles type=0 fields={CHAINED}\n"
TWO_EVENTS = ONE_EVENT + f"event name=misses:u type=0 config=3 fields={CHAINED}\n"


def export(folder, format, *words):
    hotlens("export", "--format", format, "-o", folder / format, *words)
    return folder / format


def stacks(folder, format, *words, weight="period"):
    if format == "pprof":
        return pprof_stacks(parse_pprof(export(folder, format, *words)), weight == "period")
    if format == "svg":
        return read_svg(export(folder, format, "--weight", weight, "--width", 100000, *words),
                        weight)
    path = export(folder, format, "--weight", weight, *words)
    return read_folded(path) if format == "folded" else read_firefox(path)


def by_thread_and_leaf(found):
    sums = Counter()
    for stack, weight in found.items():
        sums[f"{stack[0]} {stack[-1]}"] += weight
    return sums


@pytest.mark.parametrize("seed", range(12))
def test_totals_equal_the_reports(tmp_path, seed):
    dice = random.Random(seed)
    records = "fork pid=1 tid=2 ppid=1 ptid=1\ncomm pid=1 tid=2 name=worker\n"
    truth, comms = Counter(), {1: "toy", 2: "worker"}
    for number in range(dice.randrange(100, 400)):
        if number == 60:
            records += f"comm pid=1 tid=2 name=renamed time={10**9 + number * 10**6 - 1}\n"
            comms[2] = "renamed"
        stack = dice.choices(NAMES[:dice.choice([3, 12])], k=dice.randint(1, 6))
        fields = dict(event=dice.randrange(2), tid=dice.randint(1, 2), cpu=dice.randrange(3),
                      period=dice.randint(10, 99), time=10**9 + number * 10**6)
        records += sample(*stack, **fields)
        if not fields["event"]:
            truth[(comms[fields["tid"]], *reversed(stack))] += fields["period"]
    words = toy(tmp_path, records, events=TWO_EVENTS)
    filters = [[], ["-c", "worker,toy"], ["--tid", "2"], ["-S", "f1,f2"], ["-C", "0,2"],
               ["--time", "10%-70%"], ["--symbol-filter", "f1"], ["--ignore-callees", "^f2$"],
               ["--max-stack", "2"], ["-U"], ["-x", "-p", "^f1$"],
               ["--ignore-callees", "f0", "-S", "f0"]]
    words += filters[seed] + (dice.choice(filters[1:6]) if seed > 5 else [])
    weight = dice.choice(["period", "samples"]) if seed else "period"
    event = seed % 2

    text = hotlens("report", "--json", "--no-children", "-s", "comm,symbol", *words).stdout
    expected = Counter()
    for row in json.loads(text)["tables"][event]["rows"]:
        expected[f"{row['keys']['comm']} {row['keys']['symbol']['name']}"] += row["values"][0][
            weight]
    assert expected
    found = [stacks(tmp_path, format, *words, "-e", event + 1, weight=weight) for format in FORMATS]
    assert by_thread_and_leaf(found[0]) == expected
    assert found == [found[0] if seed else truth] * len(FORMATS)


@pytest.mark.parametrize("format", FORMATS)
def test_odd_names_stay_whole_and_stay_text(tmp_path, format):
    threads = [b"[ET 0] 12 x", b"a;b\"c'<d&", b"\xff\xfe\x1b[2J\n", b"# 1", b" \t"]
    names = [
        b"</script><img onerror=alert(1) src=x>", b"]]></title><script>x</script>", b"[u8; 4]",
        b"wasm 12", b"caf\xc3\xa9 caf\xe9", b"\xef\xbf\xbf\x07", b"&amp;"
    ]
    records, truth = "", Counter()
    for tid, thread in enumerate(threads, 2):
        records += f"comm pid=1 tid={tid} name={''.join(f'%{byte:02x}' for byte in thread)}\n"
        for name, label in zip(NAMES, names):
            records += sample(name, "f0", tid=tid, period=tid)
            truth[thread, names[0], label] += tid
    words = toy(tmp_path, records, events=ONE_EVENT)
    (tmp_path / "tmp/perf-1.map").write_bytes(b"".join(b"%x 100 %s\n" % (address(name, 0), label)
                                                       for name, label in zip(NAMES, names)))
    titled = ["--title", names[1].decode()] if format in ("svg", "firefox") else []
    found = stacks(tmp_path, format, *words, *titled)
    assert {tuple(map(unescape, stack)): weight for stack, weight in found.items()} == truth
    if format != "pprof":
        assert not re.search(rb"[\x00-\x08\x0b-\x1f]", (tmp_path / format).read_bytes())
    if format == "svg":
        tags = Counter(
            node.tag.removeprefix(SVG) for node in ElementTree.parse(tmp_path / format).iter())
        assert set(tags) <= {"svg", "g", "rect", "text", "title", "script", "style", "metadata"}
        assert tags["script"] <= 1 and tags["metadata"] <= 1
    if format == "firefox":
        with firefox_profiler(tmp_path / format) as ask:
            assert {unescape(thread["name"])
                    for thread in ask("thread", "list")["threads"]} == set(threads)
            assert {unescape(row["name"])
                    for row in ask("thread", "functions")["functions"]} == set(names)


def test_a_real_thread_name_with_spaces_and_digits(tmp_path):
    program = build(DATA / "pitfalls/stacks.c", tmp_path / "stacks", "-fno-omit-frame-pointer")
    words = ["-i", record(tmp_path / "perf.data", program, "a", "b", options=["-g"])]
    expected = counts(*words, "--no-children", keys="comm")
    assert expected["[ET 0] 12 x"] > 50
    for format in FORMATS:
        threads = Counter()
        for stack, weight in stacks(tmp_path, format, *words, weight="samples").items():
            threads[stack[0]] += weight
        assert threads == expected


@pytest.fixture(scope="module")
def inlined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inlined")
    program = build(DATA / "pitfalls/templates.cpp", folder / "templates",
                    "-fno-omit-frame-pointer")
    return program, record(folder / "perf.data", program, options=["-g", "-F", "500"],
                           event="cpu-clock:u")


def symbolized(program, addresses):
    text = run(need("llvm-symbolizer-19", "llvm-symbolizer"), "--output-style=JSON", "-e", program,
               *map(hex, addresses)).stdout
    return [[(frame["FileName"].rsplit("/")[-1], frame["Line"]) for frame in answer["Symbol"]]
            for answer in json.loads(text)]


def test_pprof_has_the_binarys_addresses_lines_and_inlines(tmp_path, inlined):
    program, data = inlined
    path = export(tmp_path, "pprof", "-i", data)
    profile = parse_pprof(path)
    assert profile.types == ["samples/count", "cpu/nanoseconds[dflt]"]
    assert "Period: 2000000\n" in profile.head and re.search(r"Time: 20.*\nDuration: ",
                                                             profile.head)
    main = profile.mappings["1"]
    assert (main.file, main.flags) == (str(program), "[FN][FL][LN][IN]")
    assert f"Build ID: {main.build_id}\n" in run("readelf", "-n", program).stdout
    offset, start = re.search(r"LOAD +(\w+) (\w+) .* R E",
                              run("readelf", "-lW", program).stdout).groups()
    assert main.start - main.offset == int(start, 16) - int(offset, 16)
    assert all(at.mapping.start <= at.address < at.mapping.limit
               for at in profile.locations.values() if at.mapping)
    own = [
        at for at in profile.locations.values()
        if at.mapping is main and at.lines and at.lines[0][1]
    ]
    assert max(len(at.lines) for at in own) >= 3
    assert [[(file.rsplit("/")[-1], line) for _, file, line in at.lines] for at in own] == \
        symbolized(program, [at.address for at in own])
    assert re.search(r"\d+ms +\d+:.*x \* 1\.0000001",
                     pprof("-list", r"^work\(", "-symbolize=none", path))
    assert max(
        len(at.lines) for at in parse_pprof(export(tmp_path, "pprof", "-i", data,
                                                   "--no-inline")).locations.values()) == 1


def test_pprof_can_name_what_hotlens_could_not(tmp_path, inlined):
    program, data = inlined
    named = parse_pprof(export(tmp_path, "pprof", "-i", data))
    (tmp_path / "empty").mkdir()
    path = export(tmp_path, "pprof", "-i", data, "--symfs", tmp_path / "empty")
    bare = parse_pprof(path)
    assert (bare.mappings["1"].flags, bare.mappings["1"].build_id) == ("",
                                                                       named.mappings["1"].build_id)

    def own_lines(profile):
        lines = Counter()
        for entry in profile.samples:
            if entry.locations[0].mapping is profile.mappings["1"] and entry.locations[0].lines:
                lines[entry.locations[0].lines[0][2]] += entry.values[0]
        return lines

    (hottest, count), = own_lines(named).most_common(1)
    assert own_lines(parse_pprof(path, "local"))[hottest] == count


def test_the_firefox_profiler_agrees_with_the_report(tmp_path, inlined):
    program, data = inlined
    hotlens("export", "-i", data, "-o", tmp_path / "profile.json.gz")
    with firefox_profiler(tmp_path / "profile.json.gz") as ask:
        functions = ask("thread", "functions", "--limit", "10000")["functions"]
        assert '"inlineStatus": "inlined"' in json.dumps(ask("thread", "samples-top-down"))
    assert sum(row["selfSamples"] for row in functions) == counts("-i", data,
                                                                  keys="comm")["templates"]
    rows = hotlens("report", "--stdio", "-i", data, "-g", "none", "--no-children", "-n", "-s",
                   "sym").stdout
    overloads = sorted(map(int, re.findall(r"(\d+) +\[\.\] work\b", rows)))
    assert len(overloads) == 2
    assert sorted(row["totalSamples"] for row in functions
                  if row["name"].startswith("work(")) == overloads

    shared = json.loads(gzip.decompress((tmp_path / "profile.json.gz").read_bytes()))["shared"]
    frames = [
        dict(zip(shared["frameTable"], row))
        for row in zip(*list(shared["frameTable"].values())[:-1])
    ]
    own = [
        frame for frame in frames if frame["line"] and "templates" == shared["stringArray"][
            shared["resourceTable"]["name"][shared["funcTable"]["resource"][frame["func"]]]]
    ]
    assert any(frame["inlineDepth"] for frame in own)
    for frame, lines in zip(own, symbolized(program, [frame["address"] for frame in own])):
        assert lines[-1 - frame["inlineDepth"]][1] == frame["line"]


def test_folded_stacks_are_those_of_perf_script(tmp_path, inlined):
    program, data = inlined
    expected = Counter()
    for block in run("perf", "script", "-i", data, "--no-inline", "--no-demangle", "-F",
                     "period,ip,sym,dso").stdout.strip().split("\n\n"):
        period, *frames = block.splitlines()
        names = [frame.split()[1] for frame in frames if frame.endswith(f"({program})")]
        expected[tuple(name for name in reversed(names)
                       if name.startswith(("_Z4work", "main")))] += int(period)
    found = Counter()
    for stack, period in stacks(tmp_path, "folded", "-i", data, "--no-inline",
                                "--no-demangle").items():
        found[tuple(name for name in stack if name.startswith(("_Z4work", "main")))] += period
    assert found == expected and len(set(sum(found, ()))) == 3


def test_lines(tmp_path, inlined):
    for format in "folded", "svg":
        path = export(tmp_path, format, "-i", inlined[1], "--lines")
        assert re.search(r"work\(std::vector.*?\) \(templates.cpp:26\)", path.read_text())


@pytest.mark.parametrize("format", FORMATS)
def test_threads_do_not_change_the_bytes(tmp_path, format):
    dice = random.Random(1)
    records = "".join(
        sample(*dice.choices(NAMES, k=5), tid=dice.randint(1, 9), period=3) for _ in range(12000))
    words = toy(tmp_path, records, events=ONE_EVENT)
    assert len({export(tmp_path, format, *words, "--jobs", jobs).read_bytes()
                for jobs in (1, 5)}) == 1


@pytest.mark.parametrize("arch", ["arm64", "s390x"])
def test_a_recording_without_stacks(tmp_path, arch):
    assert "has no call stacks" in hotlens("export", "--format", "folded", *shapes(arch)).stderr
    expected = counts(*shapes(arch), "-d", "shapes", keys="symbol")
    for format in FORMATS:
        found = stacks(tmp_path, format, *shapes(arch), "-d", "shapes", weight="samples")
        assert {stack[1] for stack in found} == set(expected)
        assert sum(found.values()) == sum(expected.values())
        assert any(len(stack) > 2 for stack in found), "inlined calls are frames even so"


def test_dwarf_stacks_and_kernel_frames_of_another_machine(tmp_path):
    folder = corpus("emulated/arm64")
    words = ["-i", folder / "dwarf.data", "--symfs", folder / "symfs"]
    total = sum(counts(*words, "--no-children", keys="comm", measure="period").values())
    for format in FORMATS:
        found = stacks(tmp_path, format, *words)
        assert sum(found.values()) == total
        assert any(("main", "cpu_phase", "nested_loop") == stack[-3:] for stack in found)
        assert any("el0t_64_irq" in stack for stack in found)


def test_a_stack_ends_in_the_samples_own_function(tmp_path):

    def skidded(own, *chain):
        words = ",".join(map(str, [USER, *map(address, chain)]))
        return f"sample ip={own} period=1 chain={words}\n"
    records = skidded(address("f1", 4), "f1", "f0") + skidded(address("f2"), "f1", "f0") + \
        skidded(address("f3")) + skidded(BASE + 0x8000, "f0") + \
        skidded(BASE + 0x8008, "f0") + skidded(1, "f0")
    assert stacks(tmp_path, "folded", *toy(tmp_path, records,
                                           events=ONE_EVENT)) == {("toy", "f0", "f1"): 1,
                                                                  ("toy", "f0", "f1", "f2"): 1,
                                                                  ("toy", "f3"): 1,
                                                                  ("toy", "f0", "[JIT]"): 2,
                                                                  ("toy", "f0", "[unknown]"): 1}


@pytest.fixture
def two_events(tmp_path):
    return toy(tmp_path,
               sample("f1", "f0", period=5) + sample("f2", event=1, tid=2, period=7),
               events=TWO_EVENTS)


def test_events(tmp_path, two_events):
    done = hotlens("export", "--format", "folded", *two_events)
    assert done.stdout == "toy;f0;f1 5\n"
    assert "exported cycles; --event chooses another: misses:u" in done.stderr
    for name in "misses:u", "misses", "2":
        assert hotlens("export", "--format", "folded", *two_events, "-e", name, "--split",
                       "none").stdout == "f2 7\n"
    profile = parse_pprof(export(tmp_path, "pprof", *two_events, "--split", "tid"))
    assert profile.types == [
        "cycles_samples/count", "cycles/count[dflt]", "misses_u_samples/count", "misses_u/count"
    ]
    assert [entry.values for entry in profile.samples] == [[1, 5, 0, 0], [0, 0, 1, 7]]
    assert profile.samples[0].labels == "comm:[toy] pid:[1] tid:[1]"


@pytest.mark.parametrize("split, line", [("pid", "toy-1;f0;f1 5\n"), ("tid", "toy-1/1;f0;f1 5\n")])
def test_split(two_events, split, line):
    assert hotlens("export", "--format", "folded", *two_events, "--split", split).stdout == line


def test_pprof_with_very_many_events_of_one_name(tmp_path):

    def words(count):
        return toy(tmp_path, "".join(sample("f0", event=event) for event in range(count)),
                   events=ONE_EVENT * count)

    assert len(set(parse_pprof(export(tmp_path, "pprof", *words(256))).types)) == 512
    done = hotlens("export", "--format", "pprof", *words(257), status=1)
    assert "at most 256 events" in done.stderr


def test_firefox_times(tmp_path):

    def times(fields, *words):
        records = "".join(sample("f0", time=10**9 + step * 2500000) for step in (0, 1, 4))
        path = export(tmp_path, "firefox", *toy(tmp_path, records,
                                                events=f"event fields={fields}\n"), *words)
        samples = json.loads(path.read_text())["threads"][0]["samples"]
        return samples["time"], sum(samples["weight"])

    assert times(TIMED) == ([0, 2.5, 10], 3)
    assert times(TIMED, "--time", "1.002,2") == ([0.5, 8], 2)
    assert times(TIMED & ~4) == ([0], 3)


def test_svg_zooms_and_searches_in_a_browser(tmp_path):
    need("chromedriver")
    pytest.importorskip("selenium")
    from chromium import Chromium
    name = "</script><img onerror=alert(1) src=x>"
    records = sample("f1", "f0", period=1) + sample("f2", "f1", "f0", period=1) + \
        sample("f2", "f2", "f3", period=38)
    words = toy(tmp_path, records, events=ONE_EVENT)
    names = tmp_path / "tmp/perf-1.map"
    names.write_text(names.read_text().replace(" f1\n", f" {name}\n"))
    with Chromium() as browser:

        def widths():
            return browser.script("""return [...document.querySelectorAll("g")].map((box) =>
                [box.lastChild.textContent, box.children[1].getBoundingClientRect().width])
                .filter(([, width]) => width).map(([text, width]) => [text, Math.round(width)])""")

        browser.driver.get(export(tmp_path, "svg", *words).rename(tmp_path / "a.svg").as_uri())
        whole = widths()
        assert ["f0", 59] in whole and ["</scri…", 59] in whole
        browser.find("g text", "f0").click()
        browser.actions().send_keys("W").perform()  # whole names
        assert widths() == [["all", 1180], ["toy", 1180], ["f0", 1180], [name, 1180], ["f2", 590]]
        browser.actions().send_keys("\ue00c").perform()  # Escape
        assert widths() == whole
        browser.find("#search").click()
        browser.driver.switch_to.alert.send_keys("f2")
        browser.driver.switch_to.alert.accept()
        assert browser.text("#search") == "f2: 97.5%" and len(browser.texts(".found")) == 3
        assert browser.complaints() == []


def test_svg_starts_with_a_title_without_which_chromium_takes_quadratic_time(tmp_path):
    path = export(tmp_path, "svg", *toy(tmp_path, sample("f1")), "--title", "a <b>")
    first = ElementTree.parse(path).getroot()[0]
    assert (first.tag, first.text) == (SVG + "title", "a <b>")


def test_svg_says_what_is_too_narrow(tmp_path):
    words = toy(tmp_path,
                sample("f1", "f0", period=10**6) + sample("f3", "f2", "f0", period=1),
                events=ONE_EVENT)
    path = export(tmp_path, "svg", *words)
    assert {box.name: box.period
            for box in svg_boxes(path)
            } == {"all": 10**6 + 1, "toy": 10**6 + 1, "f0": 10**6 + 1, "f1": 10**6}
    assert "2 boxes are too narrow" in path.read_text()


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_left_is_said_and_is_still_a_valid_file(tmp_path, two_events, format):
    assert stacks(tmp_path, format, *two_events, "-c", "nobody") == {}
    assert "no sample is left" in hotlens("export", "--format", format, *two_events, "-c", "nobody",
                                          "-o", os.devnull).stderr


@pytest.mark.parametrize("words, message", [
    ([], "which format?"),
    (["--format", "xml"], "'xml' is not folded"),
    (["--format", "pprof", "--lines"], "--lines"),
    (["--format", "pprof", "--binary", "x"], "--binary"),
    (["--format", "svg", "--max-size", "4"], "--max-size"),
    (["--format", "llvm", "--split", "pid"], "--split"),
    (["--format", "pprof", "--weight", "samples"], "--weight"),
    (["--format", "folded", "--weight", "time"], "'time' is neither"),
    (["--format", "firefox", "--split", "pid"], "--split"),
    (["--format", "svg", "--split", "cpu"], "'cpu' is not"),
    (["--format", "folded", "--title", "x"], "--title"),
    (["--format", "folded", "--width", "1200"], "--width"),
    (["--format", "svg", "--width", "0"], "--width"),
    (["--format", "svg", "-e", "3"], "it has cycles, misses:u"),
    (["--format", "svg", "-p", "f"], "add -x"),
    (["-o", "missing/a.svg"], "cannot create missing/a.svg"),
    (["--format", "svg", "-o", "."], "cannot write to ."),
    (["--format", "svg", "-o", "/dev/full"], "No space left"),
])
def test_refusals(tmp_path, two_events, words, message):
    assert message in hotlens("export", *two_events, *words, status=1, cwd=tmp_path).stderr


def test_output_files(tmp_path, two_events):
    recording = two_events[1].read_bytes()
    (tmp_path / "link").symlink_to(two_events[1])
    (tmp_path / "other.data").write_bytes(recording)
    for name, message in ("link", "is the input"), ("other.data", "is a recording"):
        assert message in hotlens("export", *two_events, "--format", "svg", "-o", tmp_path / name,
                                  status=1).stderr
        assert (tmp_path / name).read_bytes() == recording
    (tmp_path / "a.folded").write_text("old")
    before = set(tmp_path.iterdir())
    hotlens("export", *two_events, "-o", tmp_path / "a.folded", "-e", "none", status=1)
    assert (tmp_path / "a.folded").read_text() == "old" and set(tmp_path.iterdir()) == before
    hotlens("export", *two_events, "-o", tmp_path / "a.folded.gz")
    assert gzip.decompress((tmp_path / "a.folded.gz").read_bytes()) == b"toy;f0;f1 5\n"
    piped = hotlens("export", *two_events, "--format", "pprof", input=b"").stdout
    assert piped == export(tmp_path, "pprof", *two_events).read_bytes()


def test_dev_stdout_may_be_appended_to(tmp_path, two_events):
    (tmp_path / "log").write_text("before\n")
    run("sh", "-c", 'exec "$@" >>log', "sh", HOTLENS, "export", "--format", "folded", *two_events,
        "-o", "/dev/stdout", cwd=tmp_path)
    assert (tmp_path / "log").read_text() == "before\ntoy;f0;f1 5\n"


def test_pprof_is_not_written_to_a_terminal(two_events):
    leader, follower = pty.openpty()
    done = run("sh", "-c", f'exec "$@" >{os.ttyname(follower)}', "sh", HOTLENS, "export",
               "--format", "pprof", *two_events, status=1)
    os.close(leader)
    os.close(follower)
    assert "is not text" in done.stderr
