"""Stacks of recordings by real perf: made here, and from the corpus."""
import json
from collections import Counter

import pytest

from harness import DATA, HOTLENS, ROOT, build, corpus, hotlens, need, newest_perf, record, run
from stack_text import FIELDS, parse_stacks, read_stacks

PITFALL = DATA / "pitfalls/stacks.c"
WORKLOAD = DATA / "stack_shapes.c"
DWARF = ["-F", "999", "--call-graph", "dwarf"]
DOUBT = "cut or doubtful"


def names(stack):
    return [frame.name for frame in stack.frames]


def in_function(stacks, function):
    found = [names(stack) for stack in stacks if names(stack)[:1] == [function]]
    assert len(found) > 10
    return found


def recorded(tmp_path, source, flags, arguments, options, compiler=None):
    program = build(source, tmp_path / "program", *flags, compiler=compiler)
    return record(tmp_path / "perf.data", program, *arguments, options=options, event="cpu-clock:u")


def emulated(arch, name):
    folder = corpus(f"emulated/{arch}")
    return read_stacks(folder / name, "--symfs", folder / "symfs")[0]


@pytest.mark.parametrize("source, truth",
                         [(None, "lbr"), ("lbr", "lbr"), ("fp", "fp"), ("dwarf", "lbr")])
def test_each_source_gives_its_truth(source, truth):
    folder = corpus("synthetic/lbr-and-fp")
    stacks, errors = read_stacks(folder / "perf.data", "--symfs", folder / "symfs",
                                 *(["--call-graph", source] if source else []))
    expected = json.loads((folder / "truth.json").read_text())["stacks"][truth]
    assert Counter(";".join(reversed(names(stack))) for stack in stacks) == \
        {path: counts["samples"] for path, counts in expected.items()}
    assert ("has no DWARF stacks" in errors) == (source == "dwarf")


@pytest.mark.parametrize("check", ["stacks", "children"])
def test_the_corpus_gives_perfs_answers(check):
    done = run(corpus("../tools/compare"), HOTLENS, "--check", check, "--known",
               ROOT / "tests/known-corpus-differences.txt", status=None, timeout=600)
    assert done.returncode == 0, done.stdout


CALLERS = {"nested_loop": {"cpu_phase"}, "jump_table": {"cpu_phase"}, "inlined": {"cpu_phase"},
           "leaf": {"recurse", "indirect_call", "main"}, "tail_call": {"indirect_call"},
           "indirect_call": {"cpu_phase"}, "recurse": {"recurse", "cpu_phase"},
           "call_libc": {"cpu_phase"}, "cpu_phase": {"main"}}


@pytest.mark.parametrize("arch, name", [
    ("arm64", "dwarf.data"), ("arm64", "dwarf-nopac.data"), ("armhf", "dwarf.data"),
    ("ppc64el", "dwarf.data"), ("riscv64", "dwarf.data"), ("s390x", "dwarf.data"),
    ("arm64", "fp.data"), ("ppc64el", "fp.data")])
def test_foreign_stacks_are_whole_and_true(arch, name):
    stacks = [stack for stack in emulated(arch, name) if stack.pid == stack.tid and
              stack.frames and "/opt/shapes/" in stack.frames[0].binary]
    assert len(stacks) > 150
    assert sum("main" in names(stack) for stack in stacks) >= 0.99 * len(stacks)
    for stack in stacks:
        assert all(frame.address < 1 << 48 for frame in stack.frames)
        for callee, caller in zip(names(stack), names(stack)[1:]):
            assert caller in CALLERS.get(callee, {caller}), names(stack)
        if names(stack)[:2] == ["leaf", "recurse"]:
            assert names(stack).count("recurse") == 8


def test_a_kernel_that_records_no_user_frames_is_pointed_out():
    folder = corpus("emulated/s390x")
    errors = read_stacks(folder / "fp.data", "--symfs", folder / "symfs")[1]
    assert "have no user frames (record with --call-graph dwarf)" in errors


def test_missing_binaries_are_the_reason_given():
    errors = read_stacks(corpus("emulated/s390x/dwarf.data"))[1]
    assert "stop in a binary that was not found" in errors


BUILDS = {
    "gcc": ("gcc", []),
    "lld": ("clang-19", ["-fuse-ld=lld"]),
    "static": ("gcc", ["-static"]),
    "32-bit": ("gcc", ["-m32"]),
    "debug_frame": ("gcc", ["-fno-asynchronous-unwind-tables"]),
    "no rules": ("gcc", ["-fno-asynchronous-unwind-tables", "-g0", "-O0"]),
}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind != "gcc")) for kind in BUILDS])
@pytest.mark.parametrize("shape, path", [
    ("calls", ["spin", "aligned", "middle", "main"]),
    ("signal", ["spin", "handler", "middle", "main"]),
    ("thread", ["spin", "aligned", "middle", "worker"])])
def test_dwarf_stacks_are_whole(tmp_path, kind, shape, path):
    compiler, flags = BUILDS[kind]
    data = recorded(tmp_path, WORKLOAD, [*flags, "-pthread"], [shape], DWARF, compiler)
    stacks, errors = read_stacks(data)
    for stack in in_function(stacks, "spin"):
        assert [name for name in stack if name in path] == path
    assert "without usable unwind rules" not in errors and "loop" not in errors


@pytest.mark.parametrize("kind", ["gcc", "lld", "32-bit"])
def test_stacks_lead_out_of_the_vdso_and_the_plt(tmp_path, kind):
    compiler, flags = BUILDS[kind]
    # On some processors less than one sample in a hundred falls on a stub.
    often = ["-F", "20000", "--call-graph", "dwarf,1024"]
    data = recorded(tmp_path, WORKLOAD, [*flags, "-pthread"], ["library"], often, compiler)
    stacks = [stack for stack in read_stacks(data)[0] if stack.frames]
    for place in (lambda frame: "vdso" in frame.binary, lambda frame: frame.name.endswith("@plt")):
        found = [names(stack) for stack in stacks if place(stack.frames[0])]
        assert found
        assert sum("library" in stack and "main" in stack for stack in found) >= 0.9 * len(found)


def test_rust_stacks_reach_main(tmp_path, monkeypatch):
    monkeypatch.delenv("HOME")  # where rustup keeps its compilers
    source = tmp_path / "spin.rs"
    source.write_text("#[inline(never)] #[no_mangle] fn spin() { for i in 0..1_000_000u64 "
                      "{ std::hint::black_box(i); } }\n"
                      'extern "C" { fn clock() -> std::ffi::c_long; }\n'
                      "fn main() { while unsafe { clock() } < 60_000 { spin(); } }\n")
    run(need("rustc"), "-O", source, "-o", tmp_path / "spin")
    monkeypatch.undo()
    data = record(tmp_path / "perf.data", tmp_path / "spin", options=DWARF, event="cpu-clock:u")
    assert all("main" in stack for stack in in_function(read_stacks(data)[0], "spin"))


@pytest.mark.parametrize("arguments, graph, advice", [
    ([], "dwarf", "--call-graph dwarf,32768"),
    (["plain", "leaf"], "fp", "-fno-omit-frame-pointer")])
def test_cut_stacks_are_summed_up_in_one_line(tmp_path, arguments, graph, advice):
    data = recorded(tmp_path, PITFALL, [], arguments, ["-F", "999", "--call-graph", graph])
    for command in (["script"], ["report", "--stdio"]):
        errors = hotlens(*command, "-i", data).stderr
        lines = [line for line in errors.splitlines() if DOUBT in line]
        assert len(lines) == 1 and advice in lines[0]
        assert float(lines[0].split("% of stacks")[0].split()[-1]) > 80


def test_the_advice_mends_the_stacks(tmp_path):
    data = recorded(tmp_path, PITFALL, [], ["deep"], ["-F", "499", "--call-graph", "dwarf,2048"])
    assert "--call-graph dwarf,8192" in read_stacks(data, "--max-stack", "400")[1]
    data = recorded(tmp_path, PITFALL, [], ["deep"], ["-F", "499", "--call-graph", "dwarf,8192"])
    stacks, errors = read_stacks(data, "--max-stack", "400")
    expected = ["leaf", *["rec"] * 300, "main"]
    assert all(stack[:302] == expected for stack in in_function(stacks, "leaf"))
    assert DOUBT not in errors


def test_the_kernels_depth_limit_is_pointed_out(tmp_path):
    data = recorded(tmp_path, PITFALL, ["-O0"], ["deep"], ["-F", "499", "-g"])
    assert "kernel.perf_event_max_stack" in read_stacks(data)[1]


@pytest.mark.parametrize("shape", ["calls", "thread"])
def test_sound_frame_pointer_chains_raise_no_alarm(tmp_path, shape):
    data = recorded(tmp_path, WORKLOAD, ["-fno-omit-frame-pointer", "-pthread"], [shape],
                    ["-F", "999", "-g"])
    stacks, errors = read_stacks(data)
    assert all("middle" in stack for stack in in_function(stacks, "spin"))
    assert DOUBT not in errors


@pytest.mark.parametrize("graph", ["fp", "dwarf"])
@pytest.mark.parametrize("shape", ["calls", "signal", "thread"])
def test_addresses_are_those_of_perf(tmp_path, graph, shape):
    perf = newest_perf()
    program = build(WORKLOAD, tmp_path / "program", "-pthread", "-fno-omit-frame-pointer")
    data = record(tmp_path / "perf.data", program, shape,
                  options=["-F", "999", "--call-graph", graph])
    theirs = parse_stacks(run(perf, "script", "-i", data, *FIELDS).stdout)
    ours = read_stacks(data, "--call-graph", graph)[0]
    assert len(ours) == len(theirs)
    # The program ends in a signal handler above spin, through stubs and the loader.
    pairs = [(a, b) for a, b in zip(ours, theirs)
             if [frame.name for frame in b.frames if frame.address < 2**63][:1] == ["spin"]]
    assert len(pairs) > 10
    for a, b in pairs:
        assert [frame.address for frame in a.frames] == [frame.address for frame in b.frames]
