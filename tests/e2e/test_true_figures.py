"""Figures that are true with default options, on recordings whose truth is known."""
import json
import re
import struct
import sys
from collections import Counter

import pytest

from harness import DATA, ROOT, build, hotlens, make_recording, need, run
from test_annotate import BASE, addresses, annotate, place
from test_explain import BRANCHES, assemble, instructions
from test_memory import (HEAP, HIT, HITM, L1, L3, LOAD, READ, REMOTE, WRITE, accesses, c2c, totals,
                         verdicts)
from test_spe import BINARY, decoded, make_spe, written

sys.path.insert(0, str(ROOT / "tests/tools"))
import arm_execution  # noqa: E402
import etm_recording  # noqa: E402
import pt_recording  # noqa: E402
import x86_execution  # noqa: E402


def rows(*words):
    text = hotlens("report", "--stdio", "-t", ";", "--no-children", "-g", "none", *words).stdout
    first_table = text.split("# Samples:")[1]
    return [[cell.strip() for cell in line.split(";")]
            for line in first_table.splitlines() if ";" in line and line[0] != "#"]


@pytest.mark.parametrize("kind, copies", [("pt", 1), ("pt", 60), ("etm", 1)])
def test_default_shares_of_a_trace_are_those_of_its_instructions(tmp_path, kind, copies):
    for program in "clang-19", "objdump", "qemu-x86_64" if kind == "pt" else "qemu-aarch64":
        need(program)
    path = tmp_path / "data"
    if kind == "pt":
        pt_recording.write_recording(path, x86_execution.execute(tmp_path / "traced", "x86_64"),
                                     pt_recording.Setup(turn=10 ** 6, copies=copies))
    else:
        etm_recording.write_recording(path, arm_execution.execute(tmp_path / "traced"))

    def shares(*words):
        return Counter({name: float(share[:-1])
                        for share, name in rows("-i", path, "-s", "symoff", *words)})
    true, shown = shares("--itrace=i1i"), shares()
    assert len(true) > 50 and shown.total() == pytest.approx(100, abs=1)
    assert all(abs(shown[name] - true[name]) < 0.4 for name in true + shown)
    assert shares("--jobs", "1") == shares("--jobs", "3", "--itrace=i") == shown
    for command in (["annotate", "--stdio"], ["export", "--format", "folded", "-o", "-"],
                    ["html", "-o", tmp_path / "page.html"], ["diff", path, path]):
        done = hotlens(*command, *(["-i", path] if command[0] != "diff" else []))
        assert "mislead" not in done.stderr and "branches" not in done.stdout


def as_snapshots(path, cuts):
    """Replaces a pipe's only buffer of trace with (start, end, offset) parts of it."""
    data, at = path.read_bytes(), 16
    while (header := struct.unpack_from("<IHH", data, at))[0] != 71:
        at += header[2]
    size, = struct.unpack_from("<Q", data, at + 8)
    trace, parts = data[at + 48:at + 48 + size], b""
    for start, end, offset in cuts(trace):
        part = trace[start:end] + bytes((start - end) % 8)
        parts += data[at:at + 8] + struct.pack("<QQ", len(part), offset) + data[at + 24:at + 48]
        parts += part
    path.write_bytes(data[:at] + parts + data[at + 48 + size:])


@pytest.mark.parametrize("ring", [1 << 60, 1 << 14], ids=["rising offsets", "wrapping offsets"])
@pytest.mark.parametrize("spans", [[(0, 100), (40, 200), (199, 350), (300, 500)],
                                   [(0, 200), (0, 200), (150, 300), (330, 500)]])
def test_records_of_overlapping_snapshots_count_once(tmp_path, spans, ring):
    path, records = make_spe(tmp_path, "cpus=1 pipe=1 bytes=60000")

    def cuts(trace):
        starts = [trace.index(data) for _, _, data in records[:501]]
        return [(starts[first], starts[end], starts[first] % ring) for first, end in spans]
    as_snapshots(path, cuts)
    kept = {number for span in spans for number in range(*span)}
    assert decoded(path)[0] == written(records[number] for number in kept)


@pytest.mark.parametrize("size, warns", [(2000, True), (1000000, False)])
def test_few_spe_samples_are_warned_of(tmp_path, size, warns):
    path, _ = make_spe(tmp_path, f"bytes={size}")
    words = ["-i", path, "--itrace=i", "-d", BINARY.name, "--percent-limit", "3"]
    text = annotate(*words, "--loops").stdout
    assert "Loops" in text and bool(re.search(r"Only \d+ samples?:", text)) == warns


def line_users(words, *more):
    words = [*words, "--cacheline", hex(HEAP), *more]
    return ({int(pid.split(":")[0]): (share, int(count))
             for share, count, pid in rows(*words, "-n", "-s", "pid")},
            hotlens("mem", "report", "-D", *words).stderr)


def test_a_cache_line_is_one_processs(tmp_path):
    words = accesses(tmp_path, [f"pid=1 addr={HEAP} data_src={LOAD | HIT | L1} count=9",
                                f"pid=2 addr={HEAP + 8} data_src={READ} count=3",
                                f"pid=2 tid=3 mode=1 addr={HEAP} data_src={READ}"],
                     "\n".join(f"mmap pid={pid} start={HEAP} size=4096 path=//anon"
                               for pid in (1, 2)))
    users, said = line_users(words)
    assert users == {2: ("75.00%", 3), 3: ("25.00%", 1)} and "only that of process 2" in said
    assert line_users(words, "--pid", "1") == ({1: ("100.00%", 9)}, "")
    assert hotlens("mem", "report", "-D", "--cacheline", hex(HEAP), *words).stdout.count("\n") == 5


def test_a_shared_line_is_followed_into_every_process(tmp_path):
    starts = {1: HEAP, 2: HEAP, 3: 2 * HEAP}
    words = accesses(tmp_path, [f"pid={pid} addr={start + at} data_src={READ}"
                                for pid, start in [*starts.items(), (4, 2 * HEAP)]
                                for at in (0, 64)],
                     "\n".join(f"mmap pid={pid} start={start} size=4096 inode=5 prot=0x7773 "
                               "path=/dev/shm/board" for pid, start in starts.items()))
    private, shared = struct.pack("<II", 0x7773, 2), struct.pack("<II", 3, 1)
    words[1].write_bytes(words[1].read_bytes().replace(private, shared))
    assert line_users(words) == ({pid: ("33.33%", 1) for pid in starts}, "")


RAM, SNOOP_HIT, FORWARD, REMOTE_RAM_MASK = 13 << 33, 1 << 21, 1 << 38, 1 << 13


@pytest.mark.parametrize("source, count, level", [
    (HIT | RAM | REMOTE | HITM, "Load Remote HITM", "Remote Any cache hit"),
    (HIT | RAM | REMOTE | FORWARD, "Load Remote HIT", "Remote Any cache hit"),
    (HIT | REMOTE_RAM_MASK | REMOTE | 3 << 33 | SNOOP_HIT, "Load Remote DRAM", "Remote RAM hit"),
    (4 << 5 | L3 | 3 << 33 | HITM, "Load Local HITM", "L3 miss"),
    (HIT | RAM | 7 << 46, "Loads - IO", "I/O hit"),
    (HIT | RAM | REMOTE, "Load Remote DRAM", "Remote RAM hit"),
], ids=["Crestmont 0d", "Crestmont 0c", "Sandy Bridge 0b", "Lion Cove 0f", "MMIO", "Crestmont 0b"])
def test_intel_sources_whose_level_number_misleads(tmp_path, source, count, level):
    words = accesses(tmp_path, [f"addr={HEAP} data_src={LOAD | source}"])
    found = totals(c2c(*words))
    assert [name for name in ("Load Remote HITM", "Load Remote HIT", "Load Remote DRAM",
                              "Load Local HITM", "Load Local DRAM", "Loads - IO", "Loads - Miss")
            if found[name]] == [count]
    assert rows(*words, "--mem-mode", "-s", "mem") == [["100.00%", level]]


@pytest.mark.parametrize("threads, count, verdict", [
    (2, 2, "no verdict: too few samples"), (2, 9, "false sharing"), (32, 2, "false sharing")])
def test_false_sharing_needs_enough_samples(tmp_path, threads, count, verdict):
    words = accesses(tmp_path, [f"tid={tid + 1} addr={HEAP + tid} data_src={source} count={count}"
                                for tid in range(threads) for source in (READ, WRITE)])
    assert verdicts(c2c(*words))[hex(HEAP)].startswith(verdict)


@pytest.mark.parametrize("between, cycles", [("nop;" * 12, 1), ("ret;", 9)])
def test_an_impossible_ipc_is_left_out_of_its_functions(tmp_path, between, cycles):
    binary = assemble(tmp_path, f"1: {between} jmp 1b; 2: nop; nop; nop; jmp 2b")
    f, = addresses(binary, "f")
    first = BASE + f + between.count(";")
    samples = [(f, f"branches={end},{start},{2 | taken << 4},1,{start},0")
               for start, end, taken in [(BASE + f, first, cycles), (first + 2, first + 5, 2)]]
    assert re.search(r"\] f +2\.00 ", hotlens("report", "--stdio", "-b", "-s", "symbol",
                                              *place(binary, samples, BRANCHES)).stdout)


PRECISE = f"type=0 flags={1 << 18 | 2 << 15}"


@pytest.mark.parametrize("arch, event, is_late", [
    ("x86_64", PRECISE, False), ("x86_64", "type=0", True), ("aarch64", PRECISE, True),
    ("x86_64", "type=1 config=0", True), ("aarch64", "type=1 config=2", False)])
def test_skid_is_told_and_types_allow_for_it(tmp_path, arch, event, is_late):
    need("ld.lld", "ld.lld-19")
    binary = build(DATA / "heap.c", tmp_path / "heap", f"--target={arch}-linux-gnu", "-nostdlib",
                   "-shared", "-fPIC", "-fuse-ld=lld", "-Wl,-z,noseparate-code,--no-rosegment",
                   compiler="clang-19")
    loaded, = addresses(binary, "loaded")
    second = BASE + loaded + 4
    words = ["-i", make_recording(tmp_path / "data", f"""arch value={arch}
        event name=cycles:P {event}
        mmap start={BASE} size=0x10000 path={binary}
        sample ip={second}""")]
    assert rows(*words, "-s", "typeoff") == [
        ["100.00%", "struct shard +0x8 (counters)" if is_late else "struct counters +0x40 (far)"]]
    assert ("not precise" in annotate(*words, "--loops").stdout) == is_late
    document = hotlens("annotate", "--json", *words).stdout
    assert json.loads(document)["functions"][0]["imprecise"] == is_late


def test_skid_is_followed_back_only_where_it_is_certain(tmp_path):
    source = tmp_path / "find.c"
    source.write_text("""struct node { struct node *next; int key; }; void hit(void);
        int find(struct node *node, int key) { if (node->key == key) hit(); return 1; }""")
    binary = build(source, tmp_path / "find.so", "-shared", "-fPIC", "-O1", "-fcf-protection=none")
    code = instructions(binary, "find")
    if not code[0][1].startswith("cmp "):
        pytest.skip("the compiler is not for x86")

    def type_after(mnemonic):
        at = next(after for (_, text), (after, _) in zip(code, code[1:])
                  if re.match(mnemonic, text))
        return rows(*place(binary, [(at, "")]), "-s", "typeoff")[0][1]
    assert type_after("j") == "struct node +0x8 (key)"
    assert type_after("call") == "(unknown)"


@pytest.mark.parametrize("form", [[], ["swap"]])
def test_a_tracepoint_is_named_by_its_format(tmp_path, form):
    def sized(text):
        return struct.pack("<Q", len(text)) + text
    section = (b"\x17\x08Dtracing0.5\0\0\x08" + struct.pack("<I", 4096) + b"header_page\0" +
               sized(b"") + b"header_event\0" + sized(b"") + struct.pack("<II", 0, 1) +
               b"sched\0" + struct.pack("<I", 2) + sized(b"name: wakeup\nID: 70\nformat:\n") +
               sized(b"name: switch\nID: 7\nformat:\n") + bytes(8))
    section += bytes(-len(section) % 8)
    order = ">" if form else "<"
    attr = struct.pack(order + "IIQQQ", 2, 64, 7, 1, 3).ljust(64, b"\0")
    (tmp_path / "data").write_bytes(
        struct.pack(order + "QQ", int.from_bytes(b"PERFILE2", "little"), 16) +
        struct.pack(order + "IHH", 64, 0, 80) + attr + struct.pack(order + "Q", 1) +
        struct.pack(order + "IHHII", 66, 0, 16, len(section), 0) + section +
        struct.pack(order + "IHHQII", 9, 2, 24, 16, 1, 1))
    assert hotlens("evlist", "-i", tmp_path / "data").stdout.startswith("sched:switch\n")


@pytest.mark.parametrize("separator", [",", "│"])
def test_no_name_holds_the_separator(tmp_path, separator):
    binary = assemble(tmp_path, "1: nop; jmp 1b")
    f, = addresses(binary, "f")
    odd = tmp_path / f"a{separator}─b.so"
    run(need("objcopy"), "--strip-debug", "--redefine-sym", f"f=f{separator}g", binary, odd)
    at = BASE + f

    def lines(*words):
        found = [line for line in hotlens(*words).stdout.splitlines() if line and line[0] != "#"]
        assert found and "\udc80" not in "".join(found)
        return found
    words = place(odd, [(f, f"branches={at + 1},{at},{2 | 5 << 4},1,{at},0")], BRANCHES)
    row, = lines("report", "-b", "--total-cycles", "-t", separator, *words)
    assert row.count(separator) == 5 and "─b.so" in row
    words = accesses(tmp_path, [f"ip={at} addr={HEAP} data_src={READ} chain={at},{at + 1}"],
                     f"mmap start={BASE} size=0x10000 path={odd}")
    assert lines("mem", "report", "-D", "-x", separator, *words)[0].count(separator) == 6
    row, chain = lines("report", "--stdio", "--no-children", "-s", "sym", "-g", "folded", "-t",
                       separator, *words)
    assert row.count(separator) == chain.count(separator) == 1
