"""The scan's caches and guesses must give what the plain way gives."""
import os
import random
import struct
from collections import Counter

import pytest
from harness import DATA, build, hotlens, make_recording, record, run
from toy import CHAINED, NAMES, TIMED, USER, address, cells, counts, sample, toy

RAW = 0x400


@pytest.mark.parametrize("form", [[], ["pipe"], ["zstd"]], ids=str)
@pytest.mark.parametrize("seed", [1, 2])
def test_payloads_that_look_like_records_are_not_counted(tmp_path, seed, form):
    generator, lines, truth = random.Random(seed), [], Counter()
    for _ in range(1500):
        name = generator.choice(NAMES)
        kind = generator.choice([9, 3, 81])  # a sample, a name, compressed data
        decoys = struct.pack("<IHHQ", kind, 2, 16, 0) * generator.choice([0, 5, 40, 400])
        lines.append(sample(name, raw="00000000" + decoys.hex()))
        truth[name] += 1
    words = toy(tmp_path, "".join(lines), *form, events=f"event fields={TIMED | RAW}\n")
    for jobs in (1, 3):
        assert counts(*words, "--jobs", jobs, keys="sym") == truth


def test_functions_inside_and_close_beside_others_keep_their_samples(tmp_path):
    sizes = {"outer": 300, "inner": 7, "innermost": 2, "next": 3, "last": 200}
    starts = {"outer": 0, "inner": 100, "innermost": 103, "next": 300, "last": 310}
    (tmp_path / "nested.s").write_text(".text\nbase: .fill 600, 1, 0\n" + "".join(
        f".globl {name}\n.type {name}, @function\n.set {name}, base + {starts[name]}\n"
        f".size {name}, {size}\n" for name, size in sizes.items()))
    library = build(tmp_path / "nested.s", tmp_path / "nested.so", "-shared", "-nostdlib")
    base = next(int(line.split()[0], 16) for line in run("nm", library).stdout.splitlines()
                if line.endswith(" outer"))
    offsets = random.Random(1).choices([*range(303), *range(310, 510)], k=5000)
    path = make_recording(
        tmp_path / "perf.data",
        f"event fields={TIMED}\nmmap pid=1 start=0x10000 size=0x10000 path={library}\n" +
        "".join(f"sample ip={0x10000 + base + offset}\n" for offset in offsets))
    assert counts("-i", path, keys="sym") == Counter(
        max((name for name in sizes if 0 <= offset - starts[name] < sizes[name]), key=starts.get)
        for offset in offsets)


def folded(*words, more=""):
    found = Counter()
    for line in hotlens("report", "-q", "--no-children", "-g", f"folded,0,caller,count{more}",
                        *words).stdout.splitlines():
        if line[:1].isdigit():
            count, path = line.split(" ", 1)
            found[path] += int(count)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("graph", ["fp", "dwarf,2048"])
def test_stacks_by_function_have_the_inlines_of_stacks_by_address(tmp_path, graph):
    program = build(DATA / "pitfalls/templates.cpp", tmp_path / "templates",
                    "-fno-omit-frame-pointer")
    path = record(tmp_path / "perf.data", program, options=["--call-graph", graph, "-F", "999"])
    by_function = folded("-i", path, "-s", "sym")
    assert any("(inlined)" in stack for stack in by_function)
    assert by_function == folded("-i", path, "-s", "symoff")


@pytest.mark.parametrize("depth", [2, 5, 127])
def test_report_sees_the_chains_that_script_does(tmp_path, depth):
    """Markers may stand anywhere, and a mapping may replace another between two samples."""
    generator, lines = random.Random(depth), []
    for number in range(600):
        chain = [address(name) for name in generator.choices(NAMES[:3], k=generator.randint(1, 8))]
        first = chain[0]
        if generator.random() < 0.2:
            chain.insert(generator.randint(1, len(chain)), USER)
        lines.append(f"sample ip={first} chain={','.join(map(str, [USER, *chain]))}\n")
        if number == 300:
            lines.append(f"mmap pid=1 start={address('f1', 0)} size=0x100 path=/gone\n")
    words = [*toy(tmp_path, "".join(lines), events=f"event fields={CHAINED}\n"),
             "--max-stack", depth]
    printed = hotlens("script", "-F", "ip,sym", *words).stdout.strip().split("\n\n")
    assert folded("-s", "sym", *words) == Counter(
        ";".join(line.split()[1].replace("[unknown]", "0x8")
                 for line in reversed(stack.strip().splitlines())) for stack in printed)


def test_rows_of_equal_share_are_in_the_order_of_their_names(tmp_path):
    generator = random.Random(3)
    names = list({"n" * generator.choice([1, 7, 8, 9, 300]) +
                  "".join(generator.choices("abé", k=generator.randrange(6))) for _ in range(900)})
    truth = [(generator.randint(1, 2), name) for name in names]
    words = toy(tmp_path, "".join(f"sample ip={address('f0', 8 * number)} count={count}\n"
                                  for number, (count, _) in enumerate(truth)))
    (tmp_path / "tmp/perf-1.map").write_text("".join(
        f"{address('f0', 8 * number):x} 8 {name}\n" for number, name in enumerate(names)), "utf-8")
    rows = cells(hotlens("report", "-t", "|", "-F", "sample,sym", *words).stdout)
    assert [(int(count), name) for count, name in rows] == \
        sorted(truth, key=lambda row: (-row[0], row[1].encode()))


def load_library(folder, assembly):
    """Returns the first lines of a recording that maps it, and its symbols' run-time addresses."""
    (folder / "library.s").write_text(".text\n" + assembly)
    library = build(folder / "library.s", folder / "library.so", "-shared", "-nostdlib",
                    "-Wl,--eh-frame-hdr")
    symbols = [line.split() for line in run("nm", library).stdout.splitlines()]
    return (f"event fields={CHAINED}\nmmap pid=1 start=0x10000 size=0x100000 path={library}\n",
            {name: 0x10000 + int(value, 16) for value, _, name in symbols})


def test_each_of_many_stripped_functions_ends_where_its_rules_do(tmp_path):
    generator = random.Random(4)
    sizes = [4 * generator.randint(1, 12) for _ in range(300)]
    head, starts = load_library(tmp_path, "".join(
        f"f{number}: .cfi_startproc\n.fill {size}, 1, 0\n.cfi_endproc\n.fill 4, 1, 0\n"
        for number, size in enumerate(sizes)))
    run("strip", tmp_path / "library.so")
    truth, addresses = Counter(), []
    for number, size in enumerate(sizes):
        start = starts[f"f{number}"]
        addresses += [start, start + size - 1, start + size]
        truth.update({f"{start - 0x10000:#x}": 2, f"0x{start + size - 0x10000:016x}": 1})
    generator.shuffle(addresses)
    path = make_recording(tmp_path / "perf.data",
                          head + "".join(f"sample ip={ip}\n" for ip in addresses))
    for jobs in (1, 3):
        assert counts("-i", path, "--jobs", jobs, keys="sym") == truth


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="a call pushes its address")
@pytest.mark.parametrize("seed", [1, 2])
def test_each_instruction_has_the_rules_of_its_own_row(tmp_path, seed):
    """The leaf's caller is put back only where the rules say that it has no frame record."""
    generator = random.Random(seed)
    sizes = [generator.choice([1, 2, 5, 40, 300]) for _ in range(30)]
    rows = "".join(f".cfi_def_cfa {'%rbp, 16' if row % 2 else '%rsp, 8'}\n.fill {size}, 1, 0x90\n"
                   for row, size in enumerate(sizes))
    head, at = load_library(tmp_path, "".join(
        f".type {name}, @function\n{name}: .cfi_startproc\n{code}.cfi_endproc\n"
        f".size {name}, .-{name}\n" for name, code in
        [("outer", "call caller\nret\n"), ("caller", "call leaf\nret\n"), ("leaf", rows)]))
    addresses = [*range(at["leaf"], at["leaf"] + sum(sizes))]
    generator.shuffle(addresses)
    path = make_recording(tmp_path / "perf.data", head + "".join(
        f"sample ip={ip} chain={USER},{ip},{at['outer'] + 5}\n" for ip in addresses))
    assert folded("-i", path, "-s", "sym") == {"outer;caller;leaf": sum(sizes[::2]),
                                               "outer;leaf": sum(sizes[1::2])}


def test_graphs_by_line_are_the_same_from_stacks_by_line_and_by_address(tmp_path):
    program = build(DATA / "pitfalls/templates.cpp", tmp_path / "templates.so", "-shared", "-fPIC")
    symbols = [line.split() for line in run("nm", "-S", program).stdout.splitlines()]
    code = [0x10000 + int(words[0], 16) + offset for words in symbols
            if len(words) == 4 and words[2] in "tTW" for offset in range(int(words[1], 16))]
    generator = random.Random(5)
    chains = [generator.choices(code, k=generator.randint(1, 3)) for _ in range(1500)]
    path = make_recording(
        tmp_path / "perf.data",
        f"event fields={CHAINED}\nmmap pid=1 start=0x10000 size=0x100000 path={program}\n" +
        "".join(f"sample ip={chain[0]} chain={','.join(map(str, [USER, *chain]))}\n"
                for chain in chains))
    by_line = folded("-i", path, "-s", "sym", more=",srcline")
    assert any("(inlined)" in stack and "templates.cpp:" in stack for stack in by_line)
    assert by_line == folded("-i", path, "-s", "symoff", more=",srcline")
