"""A stripped Go program has the names, lines, inlined calls and stacks of the whole one."""
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from debug_info import ask, llvm, sections
from harness import hotlens, need, run
from stack_text import read_stacks
from test_symbol_tables import symbols

PROGRAM = """package main

import "syscall"
IMPORT
var sink uint64

func step(x uint64) uint64  { return x*6364136223846793005 + x>>29 }
func twice(x uint64) uint64 { return step(step(x)) }

//go:noinline
func grind(x uint64) uint64 {
    for i := 0; i < 500000; i++ {
        x = twice(x)
    }
    return x
}

func main() {
    var usage syscall.Rusage
    for usage.Utime.Nano() < 200e6 {
        sink += grind(sink)
        CALL
        syscall.Getrusage(0, &usage)
    }
}
"""
CGO = """
// __attribute__((noinline)) void in_c(void) { for (volatile int i = 0; i < 2000000; i++); }
import "C"
"""
# OTHER_GO may name the go commands of other releases, with colons between.
RELEASES = ["go", *filter(None, os.environ.get("OTHER_GO", "").split(":"))]


def go_build(go, folder, *flags, cgo=False):
    need("go")
    (folder / "main.go").write_text(
        PROGRAM.replace("IMPORT", CGO * cgo).replace("CALL", "C.in_c()" * cgo))
    run(go, "build", *flags, "-o", "app", "main.go", cwd=folder, timeout=600,
        env={"CGO_ENABLED": str(int(cgo)), "CC": "gcc"})
    return folder / "app"


@pytest.mark.parametrize("go", RELEASES)
@pytest.mark.parametrize("flags", [
    ("exe", "internal"), ("pie", "internal"), ("pie", "external")], ids=" ".join)
def test_the_table_says_what_dwarf_does(tmp_path, go, flags):
    cgo = "external" in flags
    whole = go_build(go, tmp_path, f"-buildmode={flags[0]}",
                     f"-ldflags=-linkmode={flags[1]} -compressdwarf=false", cgo=cgo)
    stripped = tmp_path / "stripped"
    run(need("strip"), whole, "-o", stripped)
    named, found = symbols(whole, "named"), symbols(stripped, "named")
    own = {start: row for start, row in named.items()
           if re.fullmatch(r"(main|runtime|syscall)\.[a-z]\w*", row[-1]) and start in found}
    assert len(own) > 500 and {"main.grind", "main.main"} <= {row[-1] for row in own.values()}
    assert [row[-1] for start, row in own.items() if found[start][-1] != row[-1]] == []

    places = [address for start, row in own.items() if row[-1].startswith(("main.", "runtime.m"))
              for address in range(start, row[0], 13)]
    theirs = run(llvm("llvm-symbolizer"), f"--obj={whole}",
                 input="".join(f"{address:#x}\n" for address in places)).stdout.split("\n\n")
    ours, done = ask(stripped, [f"frames {address:#x}" for address in places])
    assert not done.stderr

    def plain(name):
        return re.sub(r"\[.*\]", "", name)

    inlined = 0
    for address, wanted, got in zip(places, theirs, ours):
        lines, frames = wanted.splitlines(), [frame.split("\t") for frame in got]
        if lines[1].endswith(":0:0"):  # DWARF leaves out some assembly
            continue
        assert [plain(frame[0]) for frame in frames[:-1]] == list(map(plain, lines[:-2:2])), address
        compared = 1 if cgo else None  # Go's DWARF has wrong lines for the calls in a cgo file
        assert [Path(frame[1]).name for frame in frames][:compared] == \
            [Path(line).name for line in lines[1::2]][:compared], address
        inlined += len(frames) > 2
    assert inlined > 20


@pytest.mark.parametrize("go", RELEASES)
@pytest.mark.parametrize("cgo", [False, True], ids=["pure", "cgo"])
@pytest.mark.parametrize("graph", ["dwarf", "auto"])
def test_stacks_of_a_stripped_program_are_whole(perf_events, tmp_path, go, cgo, graph):
    program = go_build(go, tmp_path, "-ldflags=-s -w", cgo=cgo)
    hotlens("record", "-N", "-e", "cpu-clock:u", "-F", 999, "--call-graph", graph,
            "-o", "perf.data", program, env={"GODEBUG": "asyncpreemptoff=1"})
    stacks, errors = read_stacks("perf.data")
    names = [[frame.name for frame in stack.frames] for stack in stacks]
    in_go = [stack for stack in names if stack[0] == "main.grind"]
    assert in_go and "unwind rules" not in errors
    assert {tuple(stack[1:]) for stack in in_go} == {
        ("main.main", "runtime.main", "runtime.goexit")}
    # The runtime calls C to start its threads too, but only the loop is sampled again and again.
    hits = Counter(stack.frames[0].address for stack in stacks)
    in_c = {tuple(path[path.index("runtime.asmcgocall") + 1:]) for stack, path in zip(stacks, names)
            if "runtime.asmcgocall" in path and hits[stack.frames[0].address] >= 4}
    assert bool(in_c) >= cgo and in_c <= {(), (
        "runtime.cgocall", "main._Cfunc_in_c", "main.main", "runtime.main", "runtime.goexit")}
    assert re.search(r"main\.step \(inlined\)\n.*main\.twice \(inlined\)\n.*main\.grind",
                     hotlens("script", "-F", "ip,sym", "--inline").stdout)
    assert "x = twice(x)" in hotlens("annotate", "--stdio", "main.grind").stdout


DEEP = """package main
import "syscall"
var sink uint64
func down(n int) uint64 {
    var room [100]uint64
    for usage := new(syscall.Rusage); n == 0 && usage.Utime.Nano() < 100e6; {
        for i := 0; i < 1000000; i++ { sink = sink*3 + 1 }
        syscall.Getrusage(0, usage)
    }
    room[n%100] = sink
    if n == 0 { return 0 }
    return down(n-1) + room[sink%100]
}
func main() { down(100) }
"""


@pytest.mark.parametrize("flags", ["", "-s -w"])
def test_a_stack_that_outgrows_the_copy_has_each_call_once(perf_events, tmp_path, flags):
    (tmp_path / "deep.go").write_text(DEEP)
    run(need("go"), "build", f"-ldflags={flags}", "deep.go", timeout=600)
    hotlens("record", "-N", "-e", "cpu-clock:u", "-F", 999, "-g", "-o", "perf.data", "./deep")
    depths = [sum(frame.name == "main.down" for frame in stack.frames)
              for stack in read_stacks("perf.data")[0]]
    assert max(depths) == 101 and depths.count(101) > len(depths) / 2


def test_a_damaged_table_is_named(tmp_path):
    program = go_build("go", tmp_path, "-ldflags=-s -w")
    damaged = Path(shutil.copy(program, tmp_path / "damaged"))
    _, offset, _ = sections(program)[".gopclntab"]
    with damaged.open("r+b") as file:
        file.seek(offset + 8)
        file.write(b"\xff" * 8)
    said = ask(damaged, ["frames 0x401000"], status=None)[1].stderr
    assert f"{damaged}: at offset {offset:#x}: the header of Go's function table" in said
