"""report: its numbers against a model, its text against perf, and its options."""
import random
import re
import signal
from collections import Counter

import pytest
from harness import (
    DATA, build, corpus, hotlens, make_recording, need, newest_perf, record, run, shapes,
    timed_shapes)
from toy import CHAINED, NAMES, USER, address, cells, counts, sample, toy

STACKS = f"event fields={CHAINED}\n"


def random_stacks(seed):
    """Stacks, outermost first, that recurse and share much; with their periods."""
    generator, stacks, stack = random.Random(seed), [], []
    for _ in range(6000):
        stack = stack[:generator.randrange(len(stack) + 1)][:9]
        stack += generator.choices(NAMES[:6], [9, 7, 5, 3, 2, 1], k=generator.randrange(1, 4))
        stacks.append((tuple(stack), generator.randrange(1, 50)))
    return stacks


@pytest.fixture(scope="module", params=[1, 2])
def tangle(request, tmp_path_factory):
    stacks = random_stacks(request.param)
    lines = "".join(sample(*reversed(stack), period=period) for stack, period in stacks)
    return stacks, toy(tmp_path_factory.mktemp("tangle"), lines, events=STACKS)


def test_children_count_each_sample_once_for_each_function_in_it(tangle):
    stacks, words = tangle
    total = sum(period for _, period in stacks)
    expected = {name: [f"{100 * sum(p for s, p in stacks if name in part(s)) / total:.2f}%"
                       for part in (lambda s: s, lambda s: s[-1:])] for name in NAMES[:6]}
    text = hotlens("report", "-t", "|", "-g", "none", "-s", "sym", *words).stdout
    assert {name: shares for *shares, name in cells(text)} == expected


@pytest.mark.parametrize("order", ["caller", "callee"])
@pytest.mark.parametrize("children", [True, False])
def test_each_rows_chains_are_those_of_its_samples(tangle, order, children):
    stacks, words = tangle
    expected, found, row = Counter(), Counter(), None
    for stack, period in stacks:
        path = stack if order == "caller" else stack[::-1]
        for name in set(stack) if children else [stack[-1]]:
            expected[name, ";".join(path[0 if name == stack[-1] else path.index(name):])] += period
    for line in hotlens("report", "-q", "-s", "sym", "-g", f"folded,0,{order},period",
                        "--children" if children else "--no-children", *words).stdout.splitlines():
        if "[.]" in line:
            row = line.split()[-1]
        elif line:
            assert (row, line.split()[1]) not in found
            found[row, line.split()[1]] = int(line.split()[0])
    assert found == expected


@pytest.mark.parametrize("options", ["", "-g fractal,2 --no-children", "-H -s dso,sym -g flat",
                                     "-s symoff,time -g address"])
def test_any_number_of_threads_prints_the_same_bytes(tangle, options):
    assert len({hotlens("report", "--jobs", jobs, *options.split(), *tangle[1]).stdout
                for jobs in (1, 2, 7, 32)}) == 1


@pytest.mark.parametrize("jobs", [1, 5])
def test_thousands_of_functions_of_all_sizes_are_counted_sorted_and_measured(tmp_path, jobs):
    rng = random.Random(jobs)
    functions, records, expected, start = [], [], {}, 0x100000
    for number in range(9000):
        name = f"{rng.choice(['short', 'a_long_common_beginning_'])}{number}"
        size = rng.choice([1, 2, 30, 200, 5000])
        name = name.ljust(90, "z") if number == 8000 else name
        functions.append(f"{start:x} {size:x} {name}\n")
        expected[name] = rng.choice([1, 1, 1, 2, 9])
        records += [f"sample ip={start + rng.randrange(size)}\n" for _ in range(expected[name])]
        start += size
    rng.shuffle(records)
    mapping = f"mmap pid=1 start=0x100000 size={start} path=//anon\n"
    words = toy(tmp_path, mapping + "".join(records))
    (tmp_path / "tmp/perf-1.map").write_text("".join(functions))
    lines = hotlens("report", "-q", "--jobs", jobs, "-F", "sample,sym,comm",
                    *words).stdout.strip("\n").splitlines()
    assert [(line.split()[2], int(line.split()[0])) for line in lines] == sorted(
        expected.items(), key=lambda row: (-row[1], row[0]))
    assert len({line.index(" toy") for line in lines}) == 1


def test_a_symbol_filter_keeps_the_time_under_that_function(tmp_path):
    words = toy(tmp_path, sample("f1", "f2", "f3", count=3) + sample("f3"), events=STACKS)
    text = hotlens("report", "-t", "|", "-g", "none", "-s", "sym", "-S", "f2", *words).stdout
    assert cells(text) == [["75.00%", "0.00%", "f2"]]


@pytest.mark.parametrize("caller", ["f2", "f11"], ids=["before a function", "before a gap"])
def test_a_call_that_ends_its_function_belongs_to_that_function(tmp_path, caller):
    leaf = address("f1", 0)
    words = toy(tmp_path, f"sample ip={leaf} chain={USER},{leaf},{address(caller, 0x100)}\n",
                events=STACKS)
    done = hotlens("report", "-q", "-s", "sym", "--no-children", "-g", "folded,callee", *words)
    assert done.stdout.split()[-1] == f"f1;{caller}"


def test_each_level_of_a_hierarchy_counts_a_sample_once(tmp_path):
    words = toy(tmp_path, sample("f1", "f2", "f3"), events=STACKS)
    text = hotlens("report", "-H", "-q", "-g", "none", "-s", "comm,sym", *words).stdout
    assert text.split()[:3] == ["100.00%", "100.00%", "toy"]


@pytest.mark.parametrize("order", ["caller", "callee"])
def test_ignored_callees_count_as_their_outermost_matching_caller(tmp_path, order):
    words = toy(tmp_path, sample("f1", "f2", "f4", "f2", "f3"), events=STACKS)
    text = hotlens("report", "-q", "--ignore-callees", "^f2$", "-s", "sym", "--no-children",
                   "-g", f"folded,count,{order}", *words).stdout
    assert text.split() == ["100.00%", "[.]", "f2", "1", "f3;f2" if order == "caller" else "f2;f3"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return toy(tmp_path_factory.mktemp("mixed"), "fork pid=1 tid=2\ncomm pid=1 tid=2 name=t2\n"
               + sample("f1", time=10**9, cpu=0) + sample("f2", time=2 * 10**9, cpu=1, count=2)
               + sample("f3", time=3 * 10**9, cpu=5, tid=2, count=4))


@pytest.mark.parametrize("options, names", [
    ("-c t2", "f3"), ("--comms toy,t2", "f1 f2 f3"), ("--tid 1", "f1 f2"), ("--pid 1", "f1 f2 f3"),
    ("-C 0,4-6", "f1 f3"), ("--time 1.5,2.5", "f2"), ("--time ,2", "f1 f2"), ("--time 2.5,", "f3"),
    ("--time 50%/1", "f1"), ("--time 50%-100%", "f2 f3"), ("-S f1,f3", "f1 f3"), ("2", "f2"),
    ("--percent-limit 20", "f2 f3"), ("--dsos=nothing", "")])
def test_filters(mixed, options, names):
    assert sorted(counts(*mixed, *options.split(), keys="sym")) == names.split()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_list_may_come_from_a_file(mixed, tmp_path, ending):
    (tmp_path / "list").write_bytes(f"\ufefff1{ending}f2{ending}".encode())
    assert sorted(counts(*mixed, "-S", f"file://{tmp_path}/list", keys="sym")) == ["f1", "f2"]


def test_a_name_that_reads_as_a_hex_number_is_no_address(tmp_path):
    words = toy(tmp_path, "sample ip=0xf1\nsample ip=0xadd count=2\n" + sample("f1", count=4))
    assert counts(*words, "-S", "f1,add", keys="sym") == {"f1": 4}
    assert counts(*words, "-S", "0xadd", keys="sym") == {"0x0000000000000add": 2}


@pytest.mark.parametrize("measure", ["predicted", "abort", "cycles"])
def test_a_branch_historys_measures_are_zero_without_stacks(mixed, measure):
    text = hotlens("report", "-t", "|", "-g", "branch", "-s", f"callchain_branch_{measure}", *mixed)
    assert cells(text.stdout) in ([["100.00%", "0"]], [["100.00%", "0.0%"]])


def test_which_filters_change_the_whole(mixed):
    def share(*options):
        return cells(hotlens("report", "-t", "|", *options, *mixed).stdout)[0][0]
    assert share("-c", "t2") == "57.14%"
    assert share("-c", "t2", "--percentage", "relative") == share("-C", "5") == "100.00%"


@pytest.mark.parametrize("period", [1, 10**15])
def test_latency_shares_a_period_among_the_threads_that_ran(tmp_path, period):
    switch = "record type=14 tid={} misc={}\n".format
    words = toy(tmp_path, switch(1, 0) + sample("f1") + switch(2, 0) + sample("f2", count=2)
                + switch(2, 0x2000) + sample("f1"),
                events=f"event period={period} flags={1 << 18 | 1 << 26}\n")
    assert cells(hotlens("report", "-t", "|", "--latency", "-s", "sym", *words).stdout) == [
        ["66.67%", "50.00%", "f1"], ["33.33%", "50.00%", "f2"]]


def test_a_group_shows_a_function_that_its_first_event_lacks():
    words = ["-i", DATA / "mem-group/perf.data", "--symfs", DATA / "mem-group/symfs", "--group",
             "-t", "|", "-F", "sample,sym", "-S", "store_only"]
    [[figures, _]] = cells(hotlens("report", "--no-skip-empty", *words).stdout)
    loads, stores, dummies = map(int, figures.split())
    assert loads == dummies == 0 < stores
    [[figures, _]] = cells(hotlens("report", "--skip-empty", *words).stdout)
    assert figures.split() == ["0", str(stores)]


def test_static_functions_of_one_name_are_told_apart(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.c").write_text(
            '#include "cpu_time.h"\n__attribute__((noipa)) static void spin() {'
            "FOR_CPU_MILLISECONDS(20) for (volatile int i = 0; i < 100000; i++); }"
            f"void {name}(void) {{ spin(); }}"
            + "void a(void); int main() { a(); b(); }" * (name == "b"))
    program = build(tmp_path / "a.c", tmp_path / "two", tmp_path / "b.c")
    path = record(tmp_path / "perf.data", program)
    text = hotlens("report", "-i", path).stdout
    assert "[.] spin (a.c)" in text and "[.] spin (b.c)" in text


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-gsplit-dwarf"]], ids=str)
def test_inlined_functions_are_frames_under_their_own_names(tmp_path, flags):
    program = build(DATA / "pitfalls/templates.cpp", tmp_path / "templates", *flags)
    path = record(tmp_path / "perf.data", program,
                  options=["--call-graph", "dwarf,1024", "-F", "499"])
    text = hotlens("report", "-i", path, "-g", "folded,0,caller").stdout
    # The lambda gets its line only if its namesake has samples too.
    assert re.search(r"main;work\(std[^;]*;fold<[^;]* \(inlined\);"
                     r"operator\(\)( \(templates.cpp:25\))? \(inlined\);mix<", text)
    assert not re.search(r"\bwork[^;\n]*;work\b", text)
    assert "(inlined)" not in hotlens("report", "-i", path, "--no-inline").stdout


@pytest.mark.parametrize("options, status, cause", [
    ("-s nonsense", 1, "The keys are: pid"), ("-s dso_from", 1, "needs -b"),
    ("-b", 1, "record with -b"),
    ("-g sideways", 129, "not a layout"), ("--sor", 129, "needs a value"), ("--s", 129, "could be"),
    ("--childern", 129, "did you mean --children"),
    ("--gtk", 129, "--gtk: not supported"),
    ("-p (", 129, "not a regular expression"), ("-p main", 1, "record with -g"),
    ("-C 1", 1, "--sample-cpu"), ("--time x", 1, "not a span"), ("--latency", 1, "--switch-events"),
    ("--itrace=i1", 1, "trace"), ("--max-stack -1", 129, "not a whole number"),
    ("a b", 129, "too many")])
def test_mistakes_are_refused_with_their_cause(options, status, cause):
    done = hotlens("report", *shapes("arm64"), *options.split(), status=status)
    assert cause in done.stderr and not done.stdout


def test_options_may_be_abbreviated_bundled_and_configured(tangle, tmp_path):
    words = tangle[1]
    expected = hotlens("report", "-n", "--no-children", "-s", "sym", "-g", "fractal,callee", *words)
    short = hotlens("report", "-nssym", "--no-chi", "--call=fr,callee", *words)
    assert short.stdout == expected.stdout
    (tmp_path / ".perfconfig").write_bytes(
        b'[report]\r\n\tchildren = false # why\r\n\tsort_order = "sym"\r\n'
        b'[call-graph]\nprint-type=fractal')
    assert hotlens("report", "-n", *words, env={"HOME": str(tmp_path)}).stdout == expected.stdout
    (tmp_path / ".perfconfig").write_text("[report]\nchildren = maybe\n")
    assert ".perfconfig:2: report.children" in hotlens(
        "report", *words, env={"HOME": str(tmp_path)}, status=1).stderr


def beside_perf(*words):
    """The lines of both, less their tips and a mark that perf puts on "[...]" by chance."""
    ours = hotlens("report", "-f", "--stdio", *words)
    theirs = run(newest_perf(), "report", "-f", "--stdio", *words, status=None)
    # With -s srcfile, perf 7.2 corrupts its heap on some of its own recordings.
    if theirs.returncode in (-signal.SIGABRT, -signal.SIGSEGV):
        pytest.skip(f"perf crashed, so there is nothing to compare with: {theirs.stderr.strip()}")
    assert theirs.returncode == 0, theirs.stderr
    return [[line.replace("[...] (inlined)", "[...]") for line in done.stdout.splitlines()
             if not re.match(r"# \((Tip|Cannot)", line)] for done in (ours, theirs)]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Only the samples in shapes itself count, since perf names PLT stubs in another way."""
    folder = tmp_path_factory.mktemp("recorded")
    return record(folder / "perf.data", *timed_shapes(folder), options=["--sample-cpu"],
                  event="{cpu-clock,task-clock}:u")


@pytest.mark.parametrize("options", [
    "", "-n --show-total-period", "--no-group", "-s symbol", "-s pid,cpu,socket,tgid", "-t , -n",
    "-s srcline", "-s srcfile", "--percentage relative", "-F sample,sym,overhead", "-s time",
    "--no-group -w 10,3,5,8", "--time 50%/2", "-q", "--show-cpu-utilization",
    "--stdio-color always"])
def test_tables_are_laid_out_as_the_newest_perfs(recorded, options):
    ours, theirs = beside_perf("-i", recorded, "-d", "shapes", "-S", "nested_loop,leaf,bit_tests",
                               *options.split())
    assert sorted(ours) == sorted(theirs) and len(ours) > 3


@pytest.mark.parametrize("options", [
    "", "--no-children", "-g fractal", "-g fractal,5,callee", "-g folded,count",
    "-g graph,1,2,period",
    "-G --no-children", "--no-children -g flat", "--no-children -s sym", "--no-children -H -g none",
    "--no-children -p recurse -x", "--no-children --ignore-callees recurse", "--percent-limit 10"])
def test_call_graphs_are_drawn_as_the_newest_perfs(options):
    folder = corpus("synthetic/lbr-and-fp")
    ours, theirs = beside_perf("-i", folder / "perf.data", "--symfs", folder / "symfs",
                               "--no-inline",
                               *options.replace("recurse", "relay").split())
    assert sorted(ours) == sorted(theirs) and len(ours) > 12


@pytest.mark.parametrize("name, options", [
    ("lbr-cycles-4.13", ""), ("lbr-speculation-5.19", "-s dso_from,mispredict,abort,in_tx"),
    ("tracepoints-6.6", ""), ("tracepoints-6.6", "-s trace_fields")])
def test_branches_and_tracepoints_are_shown_as_by_the_newest_perf(name, options):
    ours, theirs = beside_perf("-i", corpus(f"public/{name}.data"), "--symfs",
                               corpus("public/symfs"),
                               *options.split())
    assert sorted(ours) == sorted(theirs) and len(ours) > 12


@pytest.mark.parametrize("keys, expected", [
    ("dso_size", [["50.00%", "8192"], ["33.33%", "4096"], ["16.67%", "unknown"]]),
    ("cgroup_id", [["50.00%", "4/0xf00000aa"], ["33.33%", "4/0xeffffffb"], ["16.67%", "0/0x0"]]),
])
def test_mapping_sizes_and_cgroup_namespaces(tmp_path, keys, expected):
    def enter(inode):
        return f"record type=16 words={1 << 32 | 1},7,{'4,1,' * 6}4,{inode}"
    data = make_recording(tmp_path / "data", f"""event name=cycles
        comm name=program
        mmap start=0x10000 size=0x1000 path=/small
        mmap start=0x20000 size=0x2000 path=/large
        sample ip=0x90000
        {enter(0xeffffffb)}
        sample ip=0x10010 count=2
        {enter(0xf00000aa)}
        sample ip=0x21010 count=3
        """)
    words = ["report", "--stdio", "-i", data, "-s", keys]
    ours = hotlens(*words, "-q").stdout
    assert [row.split() for row in ours.splitlines() if row] == expected
    assert ours.split() == run(need("perf"), *words, "-q").stdout.split()
