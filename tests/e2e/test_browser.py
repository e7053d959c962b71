"""The report and annotation browsers, driven through a terminal."""
import re
import shutil

import pytest

from harness import DATA, ROOT, build, corpus, hotlens, make_recording, need, run, shapes
from terminal import Terminal

BASE = 0x10000000
X86_SHAPES = DATA / "x86_64/symfs/opt/shapes/shapes"


def symbols(binary):
    rows = [row.split() for row in run(need("nm"), "--defined-only", binary).stdout.splitlines()]
    return {name: BASE + int(address, 16) for address, _, name in rows}


def after_call(binary, function, callee):
    code = run(need("objdump"), f"--disassemble={function}", "--no-show-raw-insn", binary).stdout
    return BASE + int(re.search(rf"call +{callee}.*\n *([0-9a-f]+):", code)[1], 16)


def shares(screen):
    """The figures and the name of each row of a report."""
    return [(re.findall(r"[\d.]+%", row), row.split("] ")[-1].strip())
            for row in screen.splitlines() if re.search(r"% .* \[[.k]\] ", row)]


@pytest.fixture(scope="module")
def x86(tmp_path_factory):
    """leaf has 60 samples under recurse in thread 1, and 30 under indirect_call in thread 2."""
    at = symbols(X86_SHAPES)
    recurse = after_call(X86_SHAPES, "recurse", ".*<leaf>")
    indirect = after_call(X86_SHAPES, "indirect_call", r"\*")
    path = make_recording(tmp_path_factory.mktemp("x86") / "perf.data", f"""arch value=x86_64
        event name=cycles fields=0x101a7
        comm pid=1 tid=1 name=first
        fork pid=1 tid=2 ppid=1 ptid=1
        comm pid=1 tid=2 name=second
        mmap start={BASE} size=0x100000 offset=0 path=/opt/shapes/shapes
        sample ip={at["leaf"]} chain={at["leaf"]},{recurse} count=60
        sample ip={at["leaf"]} tid=2 chain={at["leaf"]},{indirect} count=30
        sample ip={at["recurse"]} chain={at["recurse"]} count=10
        """)
    return ["-i", path, "--symfs", DATA / "x86_64/symfs"]


def test_from_the_report_to_a_callee_and_back(x86):
    with Terminal("report", *x86, size=(80, 24)) as terminal:
        report = terminal.press("Home", see="q quit")
        assert shares(report) == shares(hotlens("report", *x86, "-g", "none").stdout)
        terminal.press("a", see="recurse  /opt/shapes/shapes")
        terminal.press("/", "leaf", "Enter")
        caller = terminal.cursor_on("leaf")
        assert re.search(r" 85\.71 .*→ call +leaf", caller)
        terminal.press("Enter", see="Samples: 90 of 'cycles'")
        callee = terminal.press("/", "jne", "Enter", see="└──jne")
        assert re.search(r"┌─→imul.*\n(.*│  .*\n)+.*└──jne", callee)
        terminal.press("Enter", lose="└──jne")
        terminal.cursor_on("imul")
        assert terminal.press("Escape", see="└──jne") == callee
        assert terminal.press("Escape", see="recurse  /opt") == caller
        assert terminal.press("q", see="[.] indirect_call") == report
        terminal.press("q")
        assert "status 0" in terminal.restored()


def test_a_kernel_function_its_callee_and_back():
    folder = corpus("emulated/arm64")
    with Terminal("report", "-i", folder / "system.data", "--symfs", folder / "symfs", "-k",
                  folder / "symfs/vmlinux", size=(80, 24)) as terminal:
        report = terminal.press("/", "security_file_permission", "Enter", see="only symbols")
        terminal.press("a", see="Samples: 180 of")
        terminal.cursor_on("blr")  # the time under the call counts
        code = terminal.press("Down", see="└──cbz")
        assert re.search(r"34:┌─→ldr +x19, \[x19\]\n(.* │.*\n){5}.*└──cbz +w0, 34", code)
        terminal.press("Up", "Enter", see="What ran under it")
        terminal.press("Enter", see="apparmor_file_permission  [kernel")
        assert terminal.press("Escape", "Down", see="└──cbz") == code
        assert terminal.press("Escape", see="only symbols") == report


@pytest.mark.parametrize("arch", ["arm64", "armhf", "ppc64el", "riscv64", "s390x"])
def test_loops_and_their_jumps_are_drawn_on_every_architecture(arch):
    with Terminal("annotate", *shapes(arch), "nested_loop", size=(100, 120)) as terminal:
        assert "│╭" in terminal.press(see="Hottest loops")
        rows = terminal.press("P", see="Wrote").splitlines()
        end = next(i for i, row in enumerate(rows) if "│╰" in row)
        steps = end - next(i for i, row in enumerate(rows) if "│╭" in row)
        screen = terminal.press("/", rows[end].split("↑ ")[1], "Enter", see="└──")
        assert re.search(rf"┌─→.*\n(.*│  .*\n){{{steps - 2}}}.*│╰ +└──", screen)


def test_an_arrow_runs_off_the_screen():
    with Terminal("annotate", *shapes("arm64"), "nested_loop", size=(80, 10)) as terminal:
        screen = terminal.press("/", "b.ne", "Enter", see="└──")
        assert "┌─→" not in screen and "│  " in screen


def test_zooms_narrow_the_report_and_the_annotation(x86):
    with Terminal("report", *x86, "--no-children") as terminal:
        whole = terminal.press("Down", see="[.] recurse")
        assert shares(terminal.press("t", see="only command second")) == [(["30.00%"], "leaf")]
        assert shares(terminal.press("F", see="100.00%")) == [(["100.00%"], "leaf")]
        assert "Samples: 30 of" in terminal.press("a", see="Counting only command second")
        assert terminal.press("q", "F", "Escape", see="[.] recurse") == whole
        terminal.cursor_on("second")
        terminal.press("T", "Enter", see="only thread 1 (first)")
        terminal.press("/", "leaf", "Enter", "a", see="Samples: 60 of")
        terminal.press("q", "Escape", "Escape", "L", "20", "Enter", see="from 20% up")
        assert [share for share, _ in shares(terminal.screen())] == [["60.00%"], ["30.00%"]]
        terminal.press("d", see="only binary shapes")
        terminal.press("L", "x", "Enter", see="'x' is not a percentage")


@pytest.mark.parametrize("keys", ["comm,dso,sym", "comm", "tid,sym", "dso,sym"])
@pytest.mark.parametrize("mode", ["--children", "--hierarchy"])
def test_a_zoom_shows_what_the_option_prints(x86, keys, mode):
    def figures(text):
        return sorted(re.findall(r"[\d.]+%", text))
    words = ["report", *x86, "-q", "-s", keys, mode, "-g", "none", "--percentage", "relative"]
    with Terminal(*words) as terminal:
        terminal.press("T", "Down", "Enter", "E", see="only thread 2")
        text = hotlens(*words, "--tid", "2").stdout
        terminal.until(lambda screen: figures(screen) == figures(text) != [])


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Enough stacks to be shown in stages: leaf runs under recurse, in two threads."""
    at = symbols(X86_SHAPES)
    chain = ",".join([str(after_call(X86_SHAPES, "recurse", ".*<leaf>"))] * 100)
    path = tmp_path_factory.mktemp("large") / "data"
    return make_recording(path, f"""event name=cycles fields=0x101a7
        comm pid=1 tid=1 name=first
        fork pid=1 tid=2 ppid=1 ptid=1
        mmap start={BASE} size=0x100000 offset=0 path={X86_SHAPES}
        sample ip={at["leaf"]} chain={at["leaf"]},{chain} count=20000
        sample ip={at["leaf"]} tid=2 chain={at["leaf"]},{chain} count=7500
        sample ip={at["recurse"]} tid=2 chain={at["recurse"]} count=2500
        """)


@pytest.mark.threads
@pytest.mark.parametrize("keys, expected", [
    ([], "Children"),
    (["/leaf", "Enter", "a"], "Samples: 27500 of"),
    (["/recurse", "Enter", "a"], "Calls: of the 30000 samples"),
    (["T", "Down", "Enter", "/recurse", "Enter", "a"], "Calls: of the 10000 samples"),
    (["T", "Down", "Enter", "F"], "75.00%   75.00%  first"),
    (["L50", "Enter", "E"], "91.67% recurse"),
    (["Enter"], "91.67% recurse"),
    (["c"], "Callers and callees of leaf"),
    (["O", "/recurse", "Enter", "a"], "Calls: of the 30000 samples"),
    (["O", "T", "Down", "Enter", "O", "F"], "75.00%   75.00%  first"),
])
def test_keys_typed_before_the_stacks_are_read_keep_their_effect(large, keys, expected):
    with Terminal("report", "-i", large, typed_ahead=keys) as terminal:
        terminal.press(see=expected, lose="reading call stacks")
        terminal.press("C-c", see="intact, status 0")


@pytest.mark.threads
def test_a_large_report_opens_folded_and_unfolds(large):
    with Terminal("report", "-i", large, "--own-code=^recurse$") as terminal:
        assert "100.00%  100.00%" in terminal.press(see="own code, with", lose="leaf")
        terminal.press("a", see="Samples: 2500 of")
        assert "91.67%   91.67%" in terminal.press("q", "O", see="leaf", lose="own code, with")
        terminal.press("C-c", see="intact, status 0")


@pytest.mark.threads
def test_the_first_stage_can_be_left(large):
    with Terminal("report", "-i", large, typed_ahead=["q"]) as terminal:
        terminal.press(see="intact, status 0")


def test_trees_grow_as_they_come_into_sight(tmp_path):
    at = symbols(X86_SHAPES)
    chain = f"""{at["leaf"]},{after_call(X86_SHAPES, "recurse", ".*<leaf>")}"""
    data = make_recording(tmp_path / "data", f"""event name=cycles fields=0x101a7
        mmap start={BASE} size=0x100000 offset=0 path={X86_SHAPES}
        """ + "".join(f"""comm name=task{n:03}
        sample ip={at["leaf"]} chain={chain}
        """ for n in range(150)))
    with Terminal("report", "-i", data, "--no-children", "-s", "comm", "-g", "caller",
                  cwd=tmp_path) as terminal:
        def body(screen):
            return "\n".join(screen.splitlines()[2:-1])
        screens = [body(terminal.press("E", see="recurse")), body(terminal.press("End", see="149"))]
        screens += [body(terminal.press("PPage", "PPage", "PPage", lose="149"))]
        terminal.press("P", see="Wrote")
        assert body(terminal.screen()) == screens[-1]
    whole = (tmp_path / "perf.hist.0").read_text()
    assert whole.count("recurse") == 150 and all(screen in whole for screen in screens)


@pytest.mark.threads
def test_all_of_a_huge_function_is_spelled(tmp_path):
    (tmp_path / "a.s").write_text(".globl f; .type f,@function; f: .rept 9000; inc %eax; .endr;"
                                  'cpuid; ret; .size f,.-f; .section .note.GNU-stack,""\n')
    binary = build(tmp_path / "a.s", tmp_path / "a.so", "-shared")
    with Terminal("annotate", "--binary", binary, "f", typed_ahead=["/cpuid", "Enter"]) as terminal:
        terminal.cursor_on("cpuid")


def test_hints_are_of_keys_that_apply_and_fit(x86):
    def hints(screen):
        return screen.splitlines()[-1]
    with Terminal("report", *shapes("arm64"), size=(80, 24)) as terminal:
        assert "callers" not in hints(terminal.press("Home", see="a annotate"))
    with Terminal("report", *x86, size=(80, 24)) as terminal:
        assert hints(terminal.press("Home", see="c callers")).endswith("q quit")
        assert "a annotate" in hints(terminal.press("Z", see="'Z' does nothing"))
        assert hints(terminal.press("a", see="Tab next hot")).endswith("q back")


def test_headings_scroll_sideways_with_their_columns_and_the_title_stays(x86):
    with Terminal("report", *x86, size=(50, 24)) as terminal:
        screen = terminal.press("Home", *["S-Right"] * 9, lose="Children").splitlines()
        assert screen[1].index("Symbol") == screen[2].index("[.]")
        assert len(screen[0]) == 50
    with Terminal("annotate", *x86, "leaf", size=(50, 24)) as terminal:
        assert terminal.press("S-Right", lose="Percent").startswith("leaf  /opt")


def test_loops_say_what_their_shares_are_of():
    with Terminal("annotate", *shapes("arm64"), "nested_loop") as terminal:
        assert "% of function in loop" in terminal.press(see="loops (self, % of function): ")
        assert "% of all in loop" in terminal.press("p", see="loops (self, % of all): ")


def test_targets_are_weighed_as_the_columns_are(tmp_path):
    at = symbols(X86_SHAPES)
    caller = after_call(X86_SHAPES, "indirect_call", r"\*")
    data = make_recording(tmp_path / "data", f"""event name=cycles fields=0x101a7
        mmap start={BASE} size=0x100000 offset=0 path={X86_SHAPES}
        sample ip={at["leaf"]} chain={at["leaf"]},{caller} period=900
        sample ip={at["recurse"]} chain={at["recurse"]},{caller} period=25 count=4
        """)
    with Terminal("annotate", "-i", data, "indirect_call") as terminal:
        terminal.press("/", "*", "Enter", see="under leaf 90%, recurse 10%")
        terminal.press("b", see="under leaf 20%, recurse 80%")


def test_call_graphs_fold_and_callers_narrow(x86, tmp_path):
    with Terminal("report", *x86, "--no-children", "-s", "sym", "-g", "callee",
                  cwd=tmp_path) as terminal:
        folded = terminal.press("Home", see="q quit")
        assert "60.00%" not in terminal.press("+", see="+ 90.00% leaf")
        assert "30.00% indirect_call" in terminal.press("E", see="60.00% recurse")
        unfolded = terminal.press("P", see="Wrote perf.hist.0")
        assert unfolded.startswith((tmp_path / "perf.hist.0").read_text())
        assert terminal.press("Down", "Down", "C", lose="indirect_call") == folded
        pane = terminal.press("c", see="Callers and callees of leaf")
        assert re.search(r"30.00% +33.33% +indirect_call.*\n.*60.00% +66.67% +recurse", pane)
        assert "Samples: 30 of" in terminal.press("Home", "A", see="only under indirect_call")
        terminal.press("q", "Enter", see="Callers and callees of indirect_call")


def test_the_source_of_stacks_is_switched():
    folder = corpus("synthetic/lbr-and-fp")
    words = ["report", "-i", folder / "perf.data", "--symfs", folder / "symfs"]
    with Terminal(*words) as terminal:
        for source in "fp", "lbr":
            screen = terminal.press("g", see=f"{source} stacks")
            text = hotlens(*words, "-g", f"none,{source}").stdout
            assert sorted(shares(screen)) == sorted(shares(text))


def test_events_take_turns_and_a_group_has_a_column_each():
    words = ["-i", DATA / "mem-group/perf.data", "--symfs", DATA / "mem-group/symfs"]
    with Terminal("report", *words, "--no-group") as terminal:
        first = terminal.press(see="[1/")
        assert terminal.press("Tab", see="[2/") != first
        assert terminal.press("BTab", see="[1/") == first
    with Terminal("report", *words, "--group", size=(160, 40)) as terminal:
        terminal.press("1", see="by event 1")
        terminal.press("9", see="The group's events are 0 to")
        assert re.search(r"Share 0 +Share 1", terminal.press("a", see="[1] "))


def test_inlines_and_source_follow_the_cursor():
    with Terminal("annotate", *shapes("arm64"), "--prefix", ROOT / "examples", "inlined",
                  size=(140, 30)) as terminal:
        terminal.press(see="scramble shapes.c:45 in mix shapes.c:49 in inlined shapes.c:54")
        tree = terminal.press("I", see="Inlined calls")
        assert re.search(r"\d  inlined\n.*\d    mix .*\n.*\d      scramble", tree)
        terminal.press("Home", "Enter", see="\ninlined shapes.c:53", lose="Inlined calls")
        assert re.search(r"▸.* 53 +for \(int i", terminal.press("S", see="▸"))
        terminal.press("v", *["Up"] * 8, see="\nscramble shapes.c:45")
        assert re.search(r"▸.* 45 +x = \(x", terminal.press("v", see="▸"))
        terminal.press("S", "L", "Down", "Enter", see="\ninlined shapes.c:53")


def test_the_keys_for_the_form_change_it_and_change_it_back():
    with Terminal("report", *shapes("arm64"), "--prefix", ROOT / "examples",
                  "--percent-type", "local-hits") as terminal:
        plain = terminal.press("a", "s", "s", "H", see="[percent: local hits]").splitlines()[:-1]
        for keys, text in [("oo", "<nested_loop+0x30>"), ("ff", "b34:"), ("OOO", ""),
                           ("JJ", "  1 30:"), ("ttt", "Period"), ("pp", "global hits"),
                           ("bb", "local period"), ("ll", "  shapes.c:22"), ("ss", "sum * 31")]:
            terminal.press(keys[0], see=text)
            terminal.press(*keys[1:])
            terminal.until(lambda screen: screen.splitlines()[:-1] == plain)
        terminal.press(">", see="bit_tests  /opt")
        terminal.press("<", see="nested_loop  /opt")
        terminal.press("x", see="trace")


def test_a_jump_table_and_a_cold_part(tmp_path):
    binary = build(DATA / "pitfalls/switch.c", tmp_path / "switch")
    with Terminal("annotate", "--binary", binary, "interp") as terminal:
        menu = terminal.press("/", "*%r", "Enter", "Enter", see="The cases of this jump")
        assert re.search(r"case 1: [0-9a-f]+", menu)
        terminal.press("Enter", see="case 0:", lose="The cases")
    with Terminal("annotate", "--binary", binary, "split") as terminal:
        terminal.press("/", "cold+", "Enter", "Enter", see="split.cold:")


def test_a_call_is_followed_into_another_library(tmp_path):
    (tmp_path / "far.c").write_text("int far(int x) { return x * 12345; }")
    (tmp_path / "near.c").write_text("int far(int); int main(int n) { return far(n) + 1; }")
    library = build(tmp_path / "far.c", tmp_path / "libfar.so", "-shared", "-fPIC")
    binary = build(tmp_path / "near.c", tmp_path / "near", library, "-fPIE", "-pie")
    data = make_recording(tmp_path / "data", f"""event name=cycles
        mmap start={BASE} size=0x100000 offset=0 path={binary}
        mmap start={2 * BASE} size=0x100000 offset=0 path={library}
        sample ip={symbols(binary)["main"]}
        """)
    with Terminal("annotate", "-i", data) as terminal:
        assert "0x3039" in terminal.press("/", "far@plt", "Enter", "Enter", see=f"far  {library}")


def test_exact_counts_are_those_of_the_text():
    folder = corpus("synthetic/etm")
    with Terminal("annotate", "-i", folder / "perf.data", "--symfs", folder / "symfs",
                  size=(160, 200)) as terminal:
        name = terminal.press("x", see="Not taken").split()[0]
        text = hotlens("annotate", "-i", folder / "perf.data", "--symfs", folder / "symfs",
                       "--exact", name).stdout
        assert re.findall(r"[\d.]+ trips", terminal.screen())[0] in text
        tests = r" (\d+) +(\d+) +(\d+) "
        assert re.findall(tests, terminal.screen()) == re.findall(tests, text) != []


def test_memory_samples_give_latencies():
    folder = corpus("synthetic/c2c")
    words = ["annotate", "-i", folder / "perf.data", "--symfs", folder / "symfs"]
    remark = re.search(r"//.*", hotlens(*words, "--stdio2", "--memory").stdout)[0]
    with Terminal(*words, size=(200, 100)) as terminal:
        terminal.press("M", see=remark)
        terminal.press("M", lose=remark)


def test_branch_stacks_give_the_cycles_of_the_text():
    words = ["-i", corpus("public/lbr-cycles-4.13.data"), "--symfs", corpus("public/symfs")]
    with Terminal("report", *words, size=(140, 200)) as terminal:
        screen = terminal.press("a", "c", see="Cycles(min/max)")
    text = hotlens("annotate", *words, "--branches", "main").stdout
    cycles = re.findall(r" (\d+) +(\d+) +(\d+) ", text)
    assert re.findall(r"(\d+)\((\d+)/(\d+)\)", screen) == cycles != []
    assert "IPC {} over {}".format(*re.search(r"IPC: (.*), .* (.*%)", text).groups()) in screen


def test_the_help_lists_only_keys_that_apply():
    with Terminal("report", *shapes("arm64"), size=(80, 40)) as terminal:
        screen = terminal.press("h", see="Keys")
        assert "annotate: which instructions and loops are hot" in screen
        assert "callers and callees" not in screen
        terminal.press("q", "c", see="'c' does nothing here")
        terminal.press("i", see="# arch : aarch64")


def test_a_missing_binary_is_told_in_the_browser_and_after_it(tmp_path):
    data = shutil.copy(DATA / "arm64/flat.data", tmp_path)
    with Terminal("report", "-i", data, "--symfs", tmp_path) as terminal:
        terminal.press("a", see="No function is known")
        terminal.press("!", see="/opt/shapes/shapes")
        terminal.press("q", "q")
        assert re.search("hotlens: warning: ", terminal.restored())


def test_the_loops_of_a_group_are_of_one_event():
    folder = corpus("emulated/arm64")
    with Terminal("report", "-i", folder / "group.data", "--symfs", folder / "symfs",
                  size=(200, 24)) as terminal:
        screen = terminal.press("1", "a", see="Hottest loops in '")
        loops = re.search("Hottest loops.*", screen)[0]
        assert sum(map(float, re.findall(r"([\d.]+)%", loops))) <= 100.1
        assert "Share 0 Share 1" in screen and "% of function [0] in loop" in screen


def test_stacks_say_what_ran_under_a_call_but_not_beside_narrow_source(x86):
    with Terminal("annotate", *x86, "indirect_call", size=(80, 24)) as terminal:
        assert "Calls" in terminal.press("/", "*", "Enter", see="  under leaf")
        terminal.press("S", lose="Calls")


@pytest.mark.parametrize("interrupts", [1, 20])
def test_the_time_under_an_interrupt_is_that_of_the_text(tmp_path, interrupts):
    at = symbols(X86_SHAPES)
    kernel = 0xffffffff81000000
    path = make_recording(tmp_path / "perf.data", f"""arch value=x86_64
        event name=cycles fields=0x101a7
        mmap start={BASE} size=0x100000 offset=0 path=/opt/shapes/shapes
        sample ip={at["leaf"]} chain={at["leaf"]} count=150
        sample ip={kernel} chain={2**64 - 128},{kernel},{2**64 - 512},{at["leaf"]} \
count={interrupts}
        """)
    words = ["-i", path, "--symfs", DATA / "x86_64/symfs"]
    remark = re.search("// under .*%", hotlens("annotate", *words, "--calls", "leaf").stdout)[0]
    with Terminal("report", *words) as terminal:
        assert "Calls" in terminal.press("Home", "a", see=remark)


def test_a_branch_within_a_function_offers_it_once(tmp_path):
    leaf = symbols(X86_SHAPES)["leaf"]
    path = make_recording(tmp_path / "perf.data", f"""arch value=x86_64
        event name=cycles fields=0x10987 branch_type=8
        mmap start={BASE} size=0x100000 offset=0 path=/opt/shapes/shapes
        sample ip={leaf} branches={leaf + 4},{leaf},0
        """)
    with Terminal("report", "-i", path, "--symfs", DATA / "x86_64/symfs") as terminal:
        assert terminal.press("m", see="Zoom into a thread").count("Annotate leaf") == 1
