"""What annotate says beyond perf's layouts, and report's figures for blocks."""
import json
import random
import re
from collections import Counter

import pytest

from harness import DATA, build, corpus, hotlens, need, newest_perf, run, shapes
from test_annotate import ARCHES, BASE, PITFALLS, addresses, annotate, place, program

CHAINS = "event name=cpu-clock fields=0x101a7\n"
BRANCHES = "event name=cycles fields=0x10987 branch_type=8\n"
USER = 2**64 - 512


def binary_of(arch):
    return DATA / arch / "symfs/opt/shapes/shapes"


def table(text, title):
    """The rows of a table of counts with two columns: (total, self, the indented rest)."""
    rows = re.search(rf" {title}\n(.*?)\n\n", text, re.S)
    return [(int(row[:7].strip() or 0), int(row[8:15].strip() or 0), row[17:])
            for row in (rows[1].splitlines() if rows else [])]


def listing(text):
    return text.split("\n\n")[-1].splitlines()


def instructions(binary, name):
    """(address, text) by objdump."""
    text = run(need("objdump"), "-d", "--no-show-raw-insn", f"--disassemble={name}", binary).stdout
    return [(int(at, 16), words) for at, words in re.findall(r"^ +([0-9a-f]+):\t(.*)", text, re.M)]


def assemble(folder, body):
    source = folder / "flow.s"
    source.write_text(f".globl f\n.type f,@function\nf:\n{body}\n.size f,.-f\n"
                      '.section .note.GNU-stack,"",@progbits\n')
    return build(source, folder / "flow.so", "-shared")


def loops_of(binary, name="f"):
    text = annotate("--binary", binary, "--loops", name).stdout
    return re.findall(r"^ ((?:loop|cycle|dispatch loop) \S+?)(?: at \S+?)?(,.*)?$", text, re.M)


@pytest.mark.parametrize("arch", ARCHES + ["x86_64"])
def test_shapes_has_its_loops_and_inlined_calls(arch):
    def explained(name, *more):
        return annotate("--binary", binary_of(arch), name, *more).stdout
    # The compiler adds a copy of the outer loop for when there are no columns.
    assert sorted(re.findall(r"^ loop \S+ at (.*)", explained("nested_loop", "--loops"), re.M)) == [
        "shapes.c:20", "shapes.c:20", "shapes.c:21, depth 2"]
    assert re.search(r"^ inlined\n   mix at shapes.c:54\n     scramble at shapes.c:49$",
                     explained("inlined", "--inlines"), re.M)
    assert len(loops_of(binary_of(arch), "jump_table")) == 1
    assert not loops_of(binary_of(arch), "recurse")


@pytest.mark.parametrize("arch", ARCHES)
def test_the_inner_loop_is_the_hottest(arch):
    text = annotate(*shapes(arch), "--loops", "-n", "nested_loop").stdout
    (inner, own, name), (outer, rest, _) = table(text, "Loops")[:2]
    assert "depth 2" in name and inner == own > 10 * rest and outer == inner + rest
    assert "│┌" in text and "│└" in text and "not precise" in text and "Only" not in text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_loops_inlines_and_lines_add_up(tmp_path, seed):
    source, name = [("templates.cpp", "main"), ("switch.c", "split")][seed % 2]
    binary = program(tmp_path, PITFALLS / source, f"-O{2 + seed // 2}")
    code = instructions(binary, name) + instructions(binary, name + ".cold")
    dice = random.Random(seed)
    samples = Counter(dice.choice(code)[0] for _ in range(500))
    text = annotate(*place(binary, [(at, f"count={n}") for at, n in samples.items()]),
                    "--explain", "-n", name).stdout
    inlines = table(text, "Inlined calls")
    if source == "templates.cpp":
        assert inlines[0][0] == sum(row[1] for row in inlines) == 500
    depths = [len(row[2]) - len(row[2].lstrip()) for row in inlines] + [0]
    for i, (total, _, _) in enumerate(inlines):
        end = next(j for j in range(i + 1, len(depths)) if depths[j] <= depths[i])
        assert total == sum(row[1] for row in inlines[i:end])
    source_rows = re.search(r" Source\n(.*?)\n\n", text, re.S)[1]
    files = [int(row[:7]) for row in source_rows.splitlines() if row[9] != " " and row[6] != " "]
    lines = [int(row[:7]) for row in source_rows.splitlines() if row[9] == " " and row[6] != " "]
    assert sum(files) == sum(lines) + sum(
        map(int, re.findall(r"(\d+)  \(no line", source_rows))) == 500
    rows = [(int(row[:7].strip() or 0), row) for row in listing(text)[1:]]
    outermost = [int(re.search(r"// (?:loop|cycle).*?: (\d+)([;,]|$)", row)[1])
                 for _, row in rows if row[8] == "┌"]
    assert outermost and sum(outermost) + sum(n for n, row in rows if row[8] in " :") == 500


def test_every_file_with_cost_has_its_source(tmp_path):
    binary = program(tmp_path, PITFALLS / "templates.cpp")
    code = [at for at, _ in instructions(binary, "main")]
    said = run(need("llvm-symbolizer-19", "llvm-symbolizer"), "-e", binary,
               input="\n".join(map(hex, code))).stdout
    expected = Counter(frames.splitlines()[1].rsplit(":", 2)[0].split("/")[-1]
                       for frames in said.strip().split("\n\n"))
    text = annotate(*place(binary, [(at, "") for at in code]), "--lines", "-n", "main").stdout
    shown = Counter()
    for count, name in re.findall(r"^([ \d]{7})  (\S+)$", text.split("\n\n")[1], re.M):
        shown[name] += int(count)
    assert len(shown) > 3 and shown == expected and "x ^= x >> 33;" in text


SWITCH = "void a(void), b(void), c(void), d(void), e(void), other(void);\n" + """
int f(int x) { switch (x) { case 65: a(); return 1; case 66: case 67: b(); return 2;
case 68: c(); return 3; case 70: d(); return 4; case 71: e(); return 5; case 72: return 9; }
other(); return 0; }"""


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-O2"), ("gcc", "-O0"), ("gcc", "-Os"), ("gcc", "-O2 -fno-pic -no-pie"),
    ("gcc", "-O2 -fcf-protection"), ("gcc", "-O2 -m32 -fno-pic -no-pie"), ("clang-19", "-O2"),
    ("clang-19", "-O0"),
    ("clang-19", "-O2 --target=aarch64-linux-gnu -fuse-ld=lld"
                 " -mllvm -aarch64-min-jump-table-entries=4"),
    ("clang-19", "-O2 --target=thumbv7-linux-gnueabi -mthumb -fuse-ld=lld")])
def test_cases_have_their_values(tmp_path, compiler, flags):
    source = tmp_path / "cases.c"
    source.write_text(SWITCH)
    (tmp_path / "rest.c").write_text("".join(
        f"void {name}(void) {{}}" for name in ["a", "b", "c", "d", "e", "other", "_start"]))
    binary = build(source, tmp_path / "cases", tmp_path / "rest.c", "-nostdlib", *flags.split(),
                   compiler=compiler)
    text = annotate("--binary", binary, "--cases", "f").stdout
    found = dict(re.findall(r"(case [\d.]+):\n(?:.*[^:]\n)*?.*→ \w+ +(\w)\n", text))
    assert found == {"case 65": "a", "case 66...67": "b", "case 68": "c", "case 70": "d",
                     "case 71": "e"}
    assert "default:" in text and "case 72:" in text and "69" not in re.findall(r"case (\d+)", text)


@pytest.mark.parametrize("name", ["split", "split.cold"])
def test_a_cold_part_is_shown_with_its_function(tmp_path, name):
    binary = program(tmp_path, PITFALLS / "switch.c")
    (warm,), (cold,) = addresses(binary, "split"), addresses(binary, "split.cold")
    recording = place(binary, [(warm, "count=3"), (cold, "count=7")])
    for words in [name], []:
        text = annotate(*recording, "--loops", "-n", *words).stdout
        assert re.findall(r"^(\S+)\(\) ", text, re.M) == ["split"] and "split.cold:" in text
        assert re.search(r"↓ j\w+ +cold\+0", text) and "Only 10 samples" in text
        assert table(text, "Loops")[0][0] == 7
    assert len(re.findall(r"case \d:", annotate(*recording, "--cases", "interp").stdout)) == 6


@pytest.mark.parametrize("body, expected", [
    ("jz 2f; 1: inc %eax; 2: dec %ecx; jnz 1b; ret",
     [("cycle 2-6", ", entered at several places")]),
    ("jmp 2f; 1: inc %eax; 2: dec %ecx; jnz 1b; ret", [("loop 2-6", "")]),
    ("jz 2f; 1: ret; 2: inc %eax; jmp 1b", []),
    ("jz 2f; 1: js 3f; ret; 3: call abort@plt; 2: inc %eax; jmp 1b", []),
    ("1: inc %eax; jz 2f; jmp 1b; nop; 2: jnz 1b; ret", [("loop 0-7", "")]),
    ("1: jmp 1b", [("loop 0-0", "")]),
    ("jmp *%rax; inc %ecx; jmp *%rax; dec %ecx; jmp *%rax",
     [("dispatch loop 2-8", ", jump targets guessed")]),
])
def test_loops_follow_the_flow_and_not_the_layout(tmp_path, body, expected):
    assert loops_of(assemble(tmp_path, body)) == expected


def test_a_call_counts_once_for_each_sample(tmp_path):
    binary = assemble(tmp_path, "1: call f; call *%rax; jmp 1b; ret\n"
                      ".type g,@function; g: ret; .size g,1; .type h,@function; h: ret; .size h,1")
    (f,), (g,), (h,) = (addresses(binary, name) for name in "fgh")

    def stack(count, *frames):
        return frames[0], f"count={count} chain={USER}," + ",".join(str(BASE + at) for at in frames)
    recording = place(binary, [stack(5, g, f + 7, f + 5, f + 5, f + 5), stack(3, h, f + 7),
                               stack(2, h)], CHAINS)
    text = annotate(*recording, "--calls", "-n", "f").stdout
    assert "With what it calls: 8 samples, 80.00%" in text
    assert re.search(r" 5 .* call +f", text) and re.search(r" 8 .*rax  // under g 5, h 3", text)
    assert re.search(r"^ +3 .*ret", annotate(*recording, "--caller", "f", "--stdio2", "-n",
                                             "h").stdout, re.M)
    for form in "--stdio", "--stdio2":
        assert "only thread 1, only under f" in annotate(*recording, "--caller=f", "--tid=1", form,
                                                         "h").stdout
    assert "no sample is under" in annotate(*recording, "--caller", "g", "h", status=1).stderr


def test_branch_rates_and_cycles(tmp_path):
    binary = assemble(tmp_path, "1: inc %eax; jz 1b; inc %ecx; jmp 1b")
    f, = addresses(binary, "f")

    def newest(source, flags, count):
        return f, f"count={count} branches={BASE + source},{BASE + f},{flags},1,{BASE + f},0"
    recording = place(binary, [newest(f + 2, 2 | 2 << 4, 2), newest(f + 2, 1 | 8 << 4, 1),
                               newest(f + 6, 2 | 2 << 4, 1)], BRANCHES)
    rows = [row.split() for row in listing(annotate(*recording, "--branches", "f").stdout)]
    assert rows[2][:6] == ["75.0", "33.3", "0.50", "4", "2", "8"]
    assert rows[4][:5] == ["0.0", "2.00", "2", "2", "2"]
    blocks = hotlens("report", *recording, "-b", "--total-cycles", "-q").stdout
    assert [row.split()[:4] for row in blocks.splitlines()] == [
        ["85.71%", "12", "66.67%", "4"], ["14.29%", "2", "33.33%", "2"]]


@pytest.mark.parametrize("words, advice", [
    (["annotate", "--calls"], "-g"), (["annotate", "--caller=main"], "-g"),
    (["annotate", "--branches"], "-b"), (["annotate", "--exact"], "cs_etm"),
    (["report", "--total-cycles"], "-b")])
def test_missing_evidence_says_how_to_record_it(words, advice):
    assert advice in hotlens(*words, *shapes("arm64"), status=1).stderr


def lbr_cycles():
    return ["-f", "-i", corpus("public/lbr-cycles-4.13.data"), "--symfs", corpus("public/symfs")]


@pytest.mark.parametrize("name", ["main", "compute_flag"])
def test_cycles_and_ipc_are_perfs(name):
    theirs = run(newest_perf(), "annotate", *lbr_cycles(), "--stdio2", name).stdout
    expected = re.findall(r"^.{8} *(?:(\d+\.\d\d) +)?(\d+) +(?:\w+: )?[↑↓→←] (\w+)", theirs, re.M)
    ours = annotate(*lbr_cycles(), "--branches", name).stdout
    found = re.findall(r"^.{23} *(?:(\d+\.\d\d)\?? +)?(\d+) +\d+ +\d+ +(?:\w+: )?[↑↓→←] (\w+)",
                       ours, re.M)
    assert len(found) == len(expected) >= 3
    for (ipc, cycles, mnemonic), mine in zip(expected, found):
        assert mine[1:] == (cycles, mnemonic)
        assert not ipc or float(mine[0]) == pytest.approx(float(ipc), abs=0.011)


def test_block_tables_are_perfs():
    def both(*words):
        texts = (run(newest_perf(), "report", *lbr_cycles(), "--stdio", *words).stdout,
                 hotlens("report", *lbr_cycles(), "--stdio", *words).stdout)
        return [[row for row in text.splitlines() if row and "Tip" not in row] for text in texts]
    theirs, ours = ([row if row[0] == "#" else row[:33] + row[46:58] + row[130:] for row in rows]
                    for rows in both("--total-cycles"))
    assert ours == theirs and len(ours) > 15
    theirs, ours = ([re.sub(r"\[ *[\d.]+%\]", "", row) for row in rows]
                    for rows in both("-s", "symbol"))
    differing = [mine.split()[2] for mine, other in zip(ours, theirs, strict=True) if mine != other]
    assert "main" in differing and len(differing) < 4
    for name in differing:
        assert "is impossible" in annotate(*lbr_cycles(), "--branches", name).stdout


@pytest.mark.parametrize("kind", ["etm", "ete", "pt"])
def test_exact_counts_are_the_true_ones(kind):
    folder = corpus(f"synthetic/{kind}")
    truth = json.loads((folder / "truth.json").read_text())
    text = annotate("-f", "-i", folder / "perf.data", "--symfs", folder / "symfs", "--exact",
                    "--no-offsets").stdout
    rows = re.findall(r"^.{8} *(\d+) +(?:(\d+) +(\d+) +)?[┌│└:\[ ]* ([0-9a-f]{4,}): ", text, re.M)
    assert {"0x" + at: int(runs) for runs, _, _, at in rows} == truth["executions"]
    assert all(int(taken) + int(passed) == int(runs) for runs, taken, passed, _ in rows if taken)
    assert re.search(r"^ +- ", text, re.M) and re.search(r"// to \w+ ×\d+, ", text)
    interpret = text.split("interpret() ")[1]
    entries, trips = re.search(r"(\d+) entries, ([\d.]+) trips", interpret).groups()
    calls = re.search(r"Not taken\n.{8} *(\d+)", interpret)[1]
    draws = re.search(r"^.{8} *(\d+) .* <?draw\b", interpret, re.M)[1]
    assert entries == calls and float(trips) == pytest.approx(int(draws) / int(calls), abs=0.06)


def test_a_stripped_function_is_found_by_its_start(tmp_path):
    binary = program(tmp_path, PITFALLS / "switch.c")
    (interp,), (split,) = addresses(binary, "interp"), addresses(binary, "split")
    run(need("strip"), binary)
    for source in ["--binary", binary], place(binary, [(split, "")]):
        assert "case 5:" in annotate(*source, "--cases", hex(interp)).stdout


@pytest.mark.parametrize("between, cycles, shown", [
    ("nop;" * 11, 1, "12.00 "), ("nop;" * 12, 1, "13.00?"), ("ret;", 2, " 1.00?"),
], ids=["possible", "too wide", "past a return"])
def test_an_impossible_ipc_is_marked(tmp_path, between, cycles, shown):
    binary = assemble(tmp_path, f"1: {between} jmp 1b")
    f, = addresses(binary, "f")
    jump = BASE + f + between.count(";")
    branches = f"branches={jump},{BASE + f},{2 | cycles << 4},1,{BASE + f},0"
    text = annotate(*place(binary, [(f, branches)], BRANCHES), "--branches", "f").stdout
    assert shown in listing(text)[-1] and ("is impossible" in text) == ("?" in shown)


@pytest.mark.parametrize("way_in, guessed", [("", False), ("jmp *%rsi;", True)])
def test_a_table_whose_address_may_be_another_is_marked(tmp_path, way_in, guessed):
    binary = assemble(tmp_path, f"""lea .Ltable(%rip), %rdx; {way_in}
        1: movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
        2: inc %edi; jmp 1b; 3: ret
        .pushsection .rodata; .Ltable: .long 2b - .Ltable, 3b - .Ltable, 0; .popsection""")
    text = annotate("--binary", binary, "--loops", "f").stdout
    assert re.findall(r"case \d(.*):", text) == [" (table guessed)" * guessed] * 2
    assert ("jump targets guessed" in text) == guessed
