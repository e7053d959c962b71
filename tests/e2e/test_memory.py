"""mem report, c2c report and the annotation of memory accesses."""
import json
import re
from collections import Counter

import pytest
from harness import DATA, build, corpus, hotlens, make_recording, need, newest_perf, run, shapes
from harness import tool
from terminal import Terminal

CASES = ["mem-group", "c2c", "spe-v1", "spe-v2"]
FIELDS = 0x10000 | 0x8000 | 0x4000 | 0x1af  # with data source, weight, address and call chain
BASE, HEAP = 0x10000000, 0x70000000
LOAD, STORE, HIT, REMOTE = 2, 4, 2 << 5, 1 << 37
L1, L3, REMOTE_CACHE = (1 << bit for bit in (8, 11, 15))
HITM = 1 << 23
READ, WRITE = LOAD | HIT | L3 | HITM, STORE | HIT | L1


def generated(case, name="perf.data"):
    folder = corpus(f"synthetic/{case}")
    truth = json.loads((folder / "truth.json").read_text())
    return ["-f", "-i", folder / name, "--symfs", folder / "symfs"], truth


def accesses(folder, samples, before=""):
    script = f"""arch value=x86_64
        event name=memory fields={FIELDS}
        {before}
        """ + "".join(f"sample {sample}\n" for sample in samples)
    return ["-i", make_recording(folder / "perf.data", script)]


def c2c(*words):
    return hotlens("c2c", "report", "--stdio", *words).stdout


def totals(text):
    return {name: int(count) for name, count in re.findall(r"^  (\w.*?) +: +(\d+)$", text, re.M)}


def verdicts(text):
    return dict(re.findall(r"^ +\d+  (0x\w+)  ((?:true|false|both|no ).*)$", text, re.M))


def remarks(text):
    found = re.findall(r": +([0-9a-f]+):.*  // (\d+ (?:load|store).*)", text)
    return {int(address, 16): remark for address, remark in found}


def count(remark, what):
    found = re.search(rf"(\d+) {what}", remark)
    return int(found[1]) if found else 0


@pytest.mark.parametrize("case, name", [*((case, "perf.data") for case in CASES),
                                        ("c2c", "intel-remote.data")])
def test_each_line_has_the_true_counts(case, name):
    words, truth = generated(case, name)
    rows = re.findall(r"^ +\d+ +(0x\w+) +\S+ +\d+ +[\d.]+% +([\d ]+)$",
                      c2c(*words, "--show-all", "-d", "tot"), re.M)
    shown = {address: list(map(int, figures.split())) for address, figures in rows}
    assert len(shown) == len(truth["cache_lines"])
    for line in truth["cache_lines"].values():
        counts, figures = Counter(line["counts"]), shown[line["runtime_address"]]
        stores = counts["store_l1_hit"] + counts["store_l1_miss"]
        assert figures[1:6] == [counts["load_local_hitm"], counts["load_remote_hitm"],
                                line["samples"], line["samples"] - stores, stores]
        assert figures[9:11] == [counts["load_fill_buffer"], counts["load_l1"]]


@pytest.mark.parametrize("case", CASES)
def test_each_instruction_has_the_true_accesses_and_latency(case):
    words, truth = generated(case)
    shown = remarks(hotlens("annotate", "--stdio", "--memory", *words).stdout)
    samples, weights = Counter(), Counter()
    for access in truth["accesses"]:
        key = int(access["address"], 16), access["outcome"].split("_")[0]
        samples[key] += access["samples"]
        weights[key] += access["weight"]
    assert set(shown) == {address for address, _ in samples}
    for (address, kind), expected in samples.items():
        assert count(shown[address], kind) == expected
        if kind == "load":
            assert count(shown[address], "cycles") == round(weights[address, kind] / expected)


@pytest.mark.parametrize("case", CASES)
def test_a_cache_line_counts_only_its_own_accesses(case):
    words, truth = generated(case)
    for line in sorted(truth["cache_lines"].values(), key=lambda line: -line["samples"])[:4]:
        address = line["runtime_address"]
        text = hotlens("annotate", "--stdio", "-n", "--no-group", "--cacheline",
                       hex(int(address, 16) + 9), *words).stdout
        expected, columns = Counter(), Counter()
        for access in line["accesses"]:
            expected[int(access["address"], 16)] += access["samples"]
            assert access["variable"] in remarks(text)[int(access["address"], 16)]
        for samples, place in re.findall(r"^ +(\d+) : +([0-9a-f]+):", text, re.M):
            columns[int(place, 16)] += int(samples)
        assert +columns == expected
        assert f"only accesses to cache line {address}" in text


def test_verdicts_name_the_fields():
    assert sorted(verdicts(c2c(*generated("c2c")[0])).values()) == [
        "false sharing: board.produced, board.consumed",
        "true sharing: board.limit", "true sharing: board.tickets"]
    assert list(verdicts(c2c(*generated("spe-v2")[0])).values()) == [
        "false sharing: tally.left, tally.right"]


@pytest.mark.parametrize("touches, verdict", [
    ([(1, 0, WRITE), (2, 8, READ)], "false sharing: offset 0x0, offset 0x8"),
    ([(1, 0, WRITE), (2, 0, READ)], "true sharing: offset 0x0"),
    ([(1, 0, WRITE), (2, 0, READ), (1, 8, WRITE)],
     "both; true sharing: offset 0x0; false sharing: offset 0x8"),
    ([(1, 0, READ), (2, 8, READ)], "no verdict: no write was sampled"),
    ([(1, 0, READ), (1, 8, WRITE)], "no verdict: only one thread was sampled"),
])
def test_verdicts(tmp_path, touches, verdict):
    words = accesses(tmp_path, [f"tid={tid} addr={HEAP + offset} data_src={source} count=50"
                                for tid, offset, source in touches])
    assert verdicts(c2c(*words)) == {hex(HEAP): verdict}


def test_private_memory_of_two_processes_is_two_lines(tmp_path):
    words = accesses(tmp_path, [f"pid={pid} addr={HEAP} data_src={READ}" for pid in (1, 2)])
    assert totals(c2c(*words))["Total Shared Cache Lines"] == 2


@pytest.mark.parametrize("feature, lines", [("", 2), ("feature id=34 words=128", 1)])
def test_the_line_size_is_the_recorded_machines(tmp_path, feature, lines):
    words = accesses(tmp_path, [f"addr={HEAP + at} data_src={READ}" for at in (0, 64)], feature)
    assert totals(c2c(*words))["Total Shared Cache Lines"] == lines


@pytest.mark.parametrize("source, name", [
    (LOAD | HIT | L1, "Load L1D hit"),
    (LOAD | 1 << 5 | 1 << 33, "Load L1D hit"),
    (LOAD | HIT | 13 << 33 | REMOTE, "Load Remote DRAM"),
    (LOAD | HIT | 11 << 33 | REMOTE | HITM, "Load Remote HITM"),
    (LOAD | HIT | L3 | REMOTE_CACHE | 11 << 33 | 1 << 43 | HITM, "Load Local HITM"),
    (LOAD | HIT | REMOTE_CACHE | 11 << 33 | REMOTE | 2 << 43 | HITM, "Load Remote HITM"),
])
def test_a_load_counts_at_one_level(tmp_path, source, name):
    found = totals(c2c(*accesses(tmp_path, [f"addr={HEAP} data_src={source}"])))
    levels = ["Load L1D hit", "Load Remote DRAM", "Load Remote HITM", "Load Local HITM"]
    assert [level for level in levels if found[level]] == [name]


def test_each_row_has_its_own_call_chains(tmp_path):
    words = accesses(tmp_path, [f"ip=16 addr={HEAP + at} data_src={READ} chain=16,{caller}"
                                for at, caller in ((0, 0xaaa), (8, 0xbbb))])
    assert re.search(r"(?s)% +0x0 .*0x0*aaa.*% +0x8 .*0x0*bbb", c2c(*words))
    assert c2c(*words).count("aaa") == 1
    assert "aaa" not in c2c(*words, "-g", "none")


@pytest.mark.parametrize("command", ["c2c report", "mem report", "mem report -D",
                                     "report --mem-mode", "annotate --cacheline 0x1000"])
def test_a_recording_with_no_memory_samples_is_refused(command):
    done = hotlens(*command.split(), *shapes("arm64"), status=1)
    assert "has no memory samples" in done.stderr and "mem record" in done.stderr
    assert not done.stdout


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
def test_types_come_from_base_registers_only_where_certain(tmp_path, target):
    need("ld.lld", "ld.lld-19")
    binary = build(DATA / "heap.c", tmp_path / "heap", f"--target={target}", "-nostdlib", "-static",
                   "-fuse-ld=lld", "-Wl,-e,main", compiler="clang-19")

    def types(function):
        text = hotlens("annotate", "--binary", binary, "--code-with-type", function).stdout
        return re.findall(r"data-type: (.*)", text)
    misses, counters = "struct counters +0x8 (misses)", "struct shard +0x8 (counters)"
    assert types("direct") == [misses]
    assert types("loaded") == [counters, "struct counters +0x40 (far)"]
    assert types("through_global") == ["struct shard * +0 (no field)", counters, misses]
    assert types("indexed") == ["struct shard (unknown offset)"]
    assert types("untyped") == types("either") == []
    assert types("set_id") == ["struct shard[4] +0xf0 ([3].id)"]


def test_heap_objects_and_bss_are_named(tmp_path):
    binary = build(DATA / "heap.c", tmp_path / "heap", "-fcf-protection=none", "-pie", "-fPIE")
    at = {name: BASE + int(address, 16) for address, name
          in re.findall(r"(\w+) [TB] (\w+)", run(need("nm"), binary).stdout)}
    words = accesses(tmp_path, [f"tid=1 ip={at['direct']} addr={HEAP + 8} data_src={READ}",
                                f"tid=2 ip={at['untyped']} addr={HEAP + 72} data_src={READ}",
                                f"ip={at['untyped']} addr={at['table'] + 248} data_src={READ}"],
                     f"mmap start={BASE} size=0x2000 path={binary}")
    text = c2c(*words)
    for name in ("(struct counters).misses", "(struct counters).hits", "table[3].counters",
                 "(unknown)", "bytes 0-63 of an object (struct counters, 72 bytes)"):
        assert name in text
    report = hotlens("report", "--stdio", "-s", "typeoff", "--no-children", "-g", "none",
                     *words).stdout
    assert sorted(re.findall(r"33.33%  (.*)", report)) == [
        "(unknown)", "struct counters +0x8 (misses)", "struct shard[4] +0xf8 ([3].counters)"]
    layout = hotlens("annotate", "--data-type=counters", "-n", *words).stdout
    assert re.search(r"1 +0x8 +0x8 +long int\tmisses;\n.*pad;\n.*cache line 1.*\n.*far;", layout)


@pytest.mark.parametrize("options", ["", "-c tid,pid,iaddr -N -d lcl --double-cl", "-d rmt -N -N",
                                     "--stats"])
@pytest.mark.parametrize("case", ["c2c", "spe-v2"])
def test_c2c_is_laid_out_like_perf(case, options):
    def tables(text):
        """Without the count of physical addresses, and perf's 0/0."""
        text = text.split("=\n          Shared Cache Line Verdicts")[0].rstrip("=\n")
        text = re.sub(r": +(-?nan|0\.0)%", ": 0%", text)
        return re.sub(r"(0x\w+ +\d) +\d+", r"\1", text).splitlines()
    words = [*generated(case)[0][:3], *options.split()]
    if case != "c2c":
        words += ["-d", "peer"]
    theirs = run(newest_perf(), "c2c", "report", "--stdio", *words).stdout
    assert tables(c2c(*words)) == tables(theirs)


@pytest.mark.parametrize("options", ["", "-p --data-page-size", "-t store", "-s mem,snoop,tlb",
                                     "-F overhead,op,memory,snoop,dtlb,sym -s sym"])
def test_mem_report_is_laid_out_like_perf(options):
    def lines(text):
        return sorted(line.rstrip() for line in text.splitlines() if "Tip" not in line)
    words = ["mem", "report", "--stdio", *generated("c2c")[0], *options.split()]
    assert lines(hotlens(*words).stdout) == lines(run(newest_perf(), *words).stdout)


def test_output_is_the_same_on_any_number_of_threads(tmp_path):
    run(tool("make_accesses"), tmp_path / "data", DATA / "x86_64/symfs/opt/shapes/shapes", 60000)
    texts = {c2c("-i", tmp_path / "data", "-c", "pid", "--jobs", jobs) for jobs in (1, 3)}
    assert len(texts) == 1 and totals(texts.pop())["Total records"] == 60000


@pytest.mark.parametrize("words", [[], ["--show-all"], ["--stats"]])
def test_one_pass_over_few_accesses_gives_what_two_give(tmp_path, words):
    """One thread meets too many different accesses for a single pass; one of eight may not."""
    run(tool("make_accesses"), tmp_path / "data", DATA / "x86_64/symfs/opt/shapes/shapes", 60000,
        200)
    assert len({c2c("-i", tmp_path / "data", *words, "--jobs", jobs) for jobs in (1, 8)}) == 1


def test_browser_shows_each_lines_own_counts_of_one_instruction():
    words, truth = generated("c2c")
    lines = truth["cache_lines"]
    peeks = {line: sum(access["samples"] for access in lines[line]["accesses"]
                       if access["function"] == "peek") for line in ("0x40c0", "0x4100")}
    with Terminal("c2c", "report", *words, size=(260, 40)) as terminal:
        terminal.press(see="true sharing: board.tickets")
        for line, to_line, to_row, to_other, other in (
                ("0x40c0", [], ["Down"], "<", "take_ticket"),
                ("0x4100", ["Down", "Down"], [], ">", "set_limit")):
            address = lines[line]["runtime_address"]
            terminal.press(*to_line, "d", see=f"Cacheline {address}")
            terminal.press("n", see="Node{cpus")
            terminal.press("n", "n", lose="Node{cpu")
            screen = terminal.press(*to_row, "a", see=f"only accesses to cache line {address}")
            assert f"// {peeks[line]} loads" in screen
            terminal.press("w", see=f"// {sum(peeks.values())} loads")
            terminal.press("w", see=f"// {peeks[line]} loads")
            assert address in terminal.press(to_other, see=f"{other}  /opt")
            terminal.press("q", see=f"Cacheline {address}")
            terminal.press("q", see="Shared Data Cache Line Table")


@pytest.mark.parametrize("option", ["--percent-type=global-hits", "--percent-limit=1", "-l",
                                    "--asm-raw", "--source", "-Mintel", "--group"])
def test_data_type_refuses_what_it_cannot_use(option):
    said = hotlens("annotate", option, "--data-type", status=1).stderr
    assert "does not take " + option.split("=")[0].removesuffix("intel") in said


def test_a_line_without_samples_is_named():
    words, _ = generated("c2c")
    for more in [], ["--data-type"]:
        said = hotlens("annotate", *words, "--cacheline", "0x1234", *more, status=1).stderr
        assert "cache line 0x1200" in said and "c2c report" in said


def test_the_browsers_of_memory_on_a_small_screen():
    words, _ = generated("c2c")
    with Terminal("c2c", "report", *words, size=(80, 24)) as terminal:
        box = terminal.press("d", "f", see="What lies on the line")
        assert re.search(r"Data +Sharing +Offset.*\n\W*board.tickets +true +0x00 ", box)
        terminal.press("Escape", "a", see="of this line)")
        terminal.press("w", see="of all)")
    with Terminal("mem", "report", *words, size=(160, 24)) as terminal:
        assert re.search(r"// \d+ (load|store)", terminal.press("a", see="Enter follow"))


def test_a_line_that_the_kernel_touches_too_is_one_line(tmp_path):
    """perf counts it once for each mode."""
    words = accesses(tmp_path, [f"mode={mode} addr={HEAP} data_src={READ}" for mode in (1, 2)],
                     f"mmap start={HEAP} size=0x1000 prot=3 path=//anon")
    assert totals(c2c(*words))["Total Shared Cache Lines"] == 1


ARRAYS = """struct point { long x, y, z; };
struct bag { long n; struct point *points; long slots[8]; };
#define SUM(what) { long s = 0; for (long i = 0; i < n; i++) s += what; return s; }
long by_index(struct point *p, long n) SUM(p[i].y)
long member(struct bag *b, long n) SUM(b->points[i].z)
long scalars(int *v, long n) SUM(v[i])
long inner(struct bag *b, long n) SUM(b->slots[i])
long one(struct point *p, long i) { return p[i].y; }
long words(struct point *p, long n) SUM(((volatile long *)p)[i])
int main(void) { return 0; }
"""


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-O2"), ("gcc", "-O1"), ("clang-19", "-O1"),
    ("clang-19", "-O1 --target=aarch64-linux-gnu -fuse-ld=lld")])
def test_types_are_followed_through_array_loops(tmp_path, compiler, flags):
    (tmp_path / "a.c").write_text(ARRAYS)
    binary = build(tmp_path / "a.c", tmp_path / "a", "-nostdlib", "-static", "-Wl,-e,main",
                   *flags.split(), compiler=compiler)

    def last_type(function):
        text = hotlens("annotate", "--binary", binary, "--code-with-type", function).stdout
        return ["none", *re.findall(r"data-type: (.*)", text)][-1]
    assert last_type("by_index") == "struct point +0x8 (y)"
    assert last_type("member") == "struct point +0x10 (z)"
    assert last_type("scalars") == "int +0 (no field)"
    assert last_type("inner") == "struct bag (unknown offset)"
    assert last_type("one") == "struct point (unknown offset)"
    assert last_type("words") in ("none", "struct point (unknown offset)")


def test_types_of_one_name_are_told_apart(tmp_path):
    bodies = {"a": "long first, x;", "b": "long x;", "c": "long other, x;", "d": "long first, x;"}
    for name, body in bodies.items():
        (tmp_path / f"{name}.c").write_text(f"struct s {{ {body} }} {name} = {{1}};")
    (tmp_path / "main.c").write_text("int main(void) {}")
    binary = build(tmp_path / "main.c", tmp_path / "p", "-pie", "-fPIE",
                   *(tmp_path / f"{name}.c" for name in bodies))
    at = {name: BASE + int(address, 16) for address, name
          in re.findall(r"(\w+) [TD] (\w+)", run(need("nm"), binary).stdout)}
    words = accesses(tmp_path, [f"ip={at['main']} addr={at[name]} data_src={READ}"
                                for name in bodies], f"mmap start={BASE} size=0x2000 path={binary}")
    report = hotlens("report", "--stdio", "-s", "typeoff", "--no-children", "-g", "none", *words)
    assert sorted(re.findall(r"(\d+)\.00%  struct s \+0 (.*)", report.stdout)) == [
        ("25", "(other) [16 bytes]"), ("25", "(x) [8 bytes]"), ("50", "(first) [16 bytes]")]
    layouts = hotlens("annotate", "--data-type", *words).stdout
    assert re.findall(r"\((\d) samples\)", layouts) == ["2", "1", "1"]


@pytest.fixture
def contended(tmp_path):
    """Threads 1 and 2 write one line, each under its own caller; one function has a long name."""
    long_name = "a_function_whose_name_is_far_too_long_for_its_column"
    (tmp_path / "a.c").write_text(f"void {long_name}(void) {{}} void left(void) {{}}"
                                  "void right(void) {} int main(void) {}")
    binary = build(tmp_path / "a.c", tmp_path / "a", "-O0", "-pie", "-fPIE")
    at = {name: BASE + int(address, 16) for address, name
          in re.findall(r"(\w+) T (\w+)", run(need("nm"), binary).stdout)}
    return long_name, accesses(
        tmp_path, [f"tid={tid} cpu={tid} ip={at[long_name]} addr={HEAP + 8 * tid} weight=40 "
                   f"chain={at[long_name]},{at[caller] + 1} data_src={source} count={count}"
                   for tid, caller, count in [(1, "left", 30), (2, "right", 10)]
                   for source in (READ, WRITE)], f"mmap start={BASE} size=0x2000 path={binary}")


def test_the_c2c_browser_shows_what_the_text_does(contended):
    name, words = contended
    text = c2c(*words)
    with Terminal("c2c", "report", *words, size=(300, 60)) as terminal:
        table = terminal.press(see="d details  t totals  q quit")
        assert re.search(rf" 0 +{HEAP:#x}.*", table)[0].split() == \
            re.search(rf" 0 +{HEAP:#x}.*", text)[0].split()
        assert verdicts(text)[hex(HEAP)] in table
        assert re.search(r"Load Local HITM +: +40", terminal.press("t", see="Totals"))
        line = terminal.press("q", "d", see="Cacheline")
        rows = [set(row.split()) - {"(unknown)"} for row in line.splitlines() if "[.]" in row]
        assert rows == [set(row.split()) for row in text.splitlines() if "[.]" in row] != []
        assert "right" not in terminal.press("Enter", see="left")
        terminal.press("Enter", "Down", "Enter", see="right", lose="left")
        assert name not in line and name in terminal.press("Enter", "s", see="shown whole")


def test_keys_whose_columns_are_off_the_screen_say_what_they_did(contended):
    with Terminal("c2c", "report", *contended[1], size=(80, 24)) as terminal:
        terminal.press("d", "n", see="each node's shares")
        terminal.press("n", see="each node's CPUs")
        terminal.press("s", see="Long names are shown whole")
        terminal.press("s", see="Long names are cut")
        screen = terminal.press(*["S-Right"] * 30, see="Node{cpu list}")
        assert screen.startswith(f"Cacheline {HEAP:#x}")


def test_the_browser_of_mem_report_shows_what_the_text_does():
    def rows(text):
        return [row.split() for row in text.splitlines() if re.match(r"\W*[\d.]+% ", row)]
    words = ["mem", "report", *generated("c2c")[0], "-s", "mem,snoop,typeoff"]
    with Terminal(*words, size=(200, 100)) as terminal:
        shown = rows(terminal.press(see="[1/"))
        shown += rows(terminal.press("Tab", see="[2/"))
    assert shown == rows(hotlens(*words, "--stdio").stdout) != []
