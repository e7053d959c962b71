"""`record -g` unwinds while it records."""
import json
import os
import re
import resource
import shutil
import signal
import struct
import tempfile
from pathlib import Path

import pytest

from harness import DATA, HOTLENS, build, hotlens, need, run
from recording_support import (machine, need_root, own_user, perf_events, perfs,  # noqa: F401
                               record, recorder_with_samples, started)
from stack_text import FIELDS, parse_stacks, read_stacks

pytestmark = [pytest.mark.usefixtures("perf_events"),
              pytest.mark.skipif(os.uname().machine not in ("x86_64", "aarch64"),
                                 reason="-g follows frame pointers here")]
SOURCE = DATA / "deep_calls.c"
CLOCK = ["-N", "-e", "cpu-clock:u"]
PLAIN = ["work", "under_first", *["descend"] * 41, "first", "main"]
SAMPLE_STACK_USER = 1 << 13


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(SOURCE, tmp_path_factory.mktemp("deep") / "deep_calls", "-fomit-frame-pointer")


def names_of(stacks):
    return [[frame.name.split(" (")[0] for frame in stack.frames
             if frame.binary != "[kernel.kallsyms]"]
            for stack in stacks]


def our_names(path="data"):
    return names_of(read_stacks(path, "-f")[0])


def assert_plain(stacks):
    deep = [names for names in stacks if names[:2] == PLAIN[:2]]
    assert len(deep) > 10 and all(names[:len(PLAIN)] == PLAIN for names in deep)


def with_copies_for_chains(path, output):
    """Rewrites a recording of one event, whose tails have all copies, as one for DWARF."""
    data = bytearray(Path(path).read_bytes())
    attr, _, start, size = struct.unpack_from("4Q", data, 24)
    fields, = struct.unpack_from("Q", data, attr + 24)
    struct.pack_into("Q", data, attr + 24, fields | SAMPLE_STACK_USER)
    data[attr + 42] |= 0x40  # exclude_callchain_user
    registers = bin(struct.unpack_from("Q", data, attr + 80)[0]).count("1")
    at = start
    while at < start + size:
        kind, _, length = struct.unpack_from("IHH", data, at)
        if kind == 9:
            chain = at + 8 + 4 * 8  # after the address, task, time and period
            state = chain + 8 + 8 * struct.unpack_from("Q", data, chain)[0]
            tail = state + 8 + 8 * registers
            copy = data[tail + 8:at + length] or bytes(8)
            data[chain:at + length] = (bytes(8) + data[state:tail] + copy).ljust(
                at + length - chain, b"\0")
        at += length
    Path(output).write_bytes(data)


def test_chains_equal_the_readers_unwinding_of_the_same_run(program):
    record(*CLOCK, "-g", "--keep-stack-copies", "--user-regs=sp", "-F", 2000, program, "plain", 80)
    with_copies_for_chains("data", "copies")
    assert "STACK_USER" in hotlens("evlist", "-v", "-i", "copies").stdout
    chains, copies = read_stacks("data")[0], read_stacks("copies")[0]
    assert len(chains) == len(copies)
    for chain, copy in zip(chains, copies):
        # A chain has return addresses, and the reader shows the last bytes of calls.
        assert [frame._replace(address=frame.address - (depth > 0))
                for depth, frame in enumerate(chain.frames)] == copy.frames
    assert_plain(names_of(chains))
    handled = [names for names in names_of(chains) if "handler" in names]
    assert handled and all("main" in names for names in handled)


@pytest.mark.parametrize("options", [
    "-g", *(pytest.param(options, marks=pytest.mark.slow) for options in [
        "-g -z", "-g --keep-stack-copies", "--call-graph auto -c 500000", "-g --per-thread",
        "-g -i -e {task-clock,page-faults}:Su", "-g -e page-faults:u", "-g --no-buffering",
        "-g --no-timestamp", "-g -D 1 -d --switch-events -I"])])
def test_every_reader_shows_whole_stacks(program, options):
    # A delay may end late, so the program then runs until there are samples.
    limit, milliseconds = (["--max-size", "60K"], 20000) if "-D" in options else ([], 40)
    record(*CLOCK, *options.split(), *limit, program, "plain", milliseconds)
    for reader in [HOTLENS, *perfs()]:
        assert_plain(names_of(parse_stacks(run(reader, "script", "-i", "data", *FIELDS).stdout)))


def test_a_stream_is_small_and_keeps_the_registers(program):
    stream = hotlens("record", *CLOCK, "-g", "-o", "-", program, "plain", 60, input=b"").stdout
    Path("data").write_bytes(stream)
    assert_plain(our_names())
    lines = hotlens("script", "-i", "data", "-G", "-F", "uregs").stdout.splitlines()
    assert all(" SP:0x" in line.upper().replace("0X", "0x") for line in lines)
    assert len(stream) < 20000 + 800 * len(lines)


@pytest.mark.slow
def test_samply_shows_whole_stacks(program):
    samply = shutil.which("samply") or pytest.skip("samply is not installed")
    record(*CLOCK, "-g", program, "plain", 40)
    run(samply, "import", "--save-only", "-o", "profile.json", "data")
    thread, = (thread for thread in json.loads(Path("profile.json").read_text())["threads"]
               if thread["samples"]["stack"])
    depths = []
    for stack in thread["samples"]["stack"]:
        depths.append(0)
        while stack is not None:
            depths[-1] += 1
            stack = thread["stackTable"]["prefix"][stack]
    assert depths == [len(names) for names in our_names()]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["alike", "pieces", "passes", "rounds", "fresh"])
def test_completed_stacks_have_the_true_outer_frames(program, mode):
    record(*CLOCK, "-g", program, mode, 400, *[40] * (mode in ("passes", "rounds")))
    deep = [names for names in our_names() if names[:1] == ["work"] and names[1][:6] == "under_"]
    completed = [names for names in deep if "main" in names]
    assert len(deep) > 5
    for names in completed:
        assert names[2:103] == ["visit"] * 100 + [names[1].removeprefix("under_")]
    assert completed or mode != "fresh"
    assert mode == "fresh" or "deeper than the recorder could copy" in read_stacks("data")[1]


def test_a_handler_on_a_stack_of_its_own(program, tmp_path):
    record(*CLOCK, "-g", program, "signal", 0)
    assert "signal handler that has a stack of its own" in read_stacks("data")[1]
    framed = build(SOURCE, tmp_path / "framed", "-fno-omit-frame-pointer")
    record(*CLOCK, "-g", framed, "signal", 0)
    callers = {tuple(names[3:6]) for names in our_names()
               if names[:2] == ["work", "handler_of_fault"]}
    assert {names[:2] for names in callers} == {("interrupted", "with_signal_stack")}
    assert len(callers) == 2


@pytest.mark.slow
def test_binaries_that_are_gone_are_let_go(program):
    shutil.copy("/bin/true", "true")
    for number in range(600):
        os.link("true", f"brief{number}")
    script = f"""{program} plain 300 & for brief in ./brief*; do $brief; done
        {program} plain 40; wait; cat /proc/$PPID/maps"""
    held = record(*CLOCK, "-g", "sh", "-c", script).stdout
    assert len(set(re.findall(r"brief\d+", held))) < 550
    assert_plain(our_names())


@pytest.mark.slow
def test_frame_pointers_continue_a_stack_past_the_copy(tmp_path):
    framed = build(SOURCE, tmp_path / "framed", "-fno-omit-frame-pointer")
    record(*CLOCK, "--call-graph", "auto,4096", framed, "plain", 40)
    assert_plain(our_names())
    said = record(*CLOCK, "-g", "-m", 8, "-F", 2500, framed, "plain", 60).stderr
    assert len(re.findall("stacks follow frame pointers .* a larger -m", said)) == 1
    assert_plain(our_names())


@pytest.mark.slow
@pytest.mark.parametrize("limit, rate", [(8 << 20, 4000), (0, 1000)])
def test_it_needs_no_privileges(program, limit, rate):
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        run(shutil.copy(HOTLENS, folder), "record", *CLOCK, "-g", "-F", rate, "-o", "perf.data",
            shutil.copy(program, folder), "plain", 300, user=own_user(), cwd=folder,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit)))
        assert_plain(our_names(f"{folder}/perf.data"))


@pytest.mark.slow
def test_copies_fit_the_buffers_that_another_recorder_leaves(program):
    need_root()
    kilobytes, paranoia = (int(Path(f"/proc/sys/kernel/perf_event_{name}").read_text())
                           for name in ("mlock_kb", "paranoid"))
    if kilobytes != 516 or paranoia < 0 or os.sysconf("SC_PAGE_SIZE") != 4096:
        pytest.skip("the sizes here are for the usual lock limit")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        words = [shutil.copy(HOTLENS, folder), "record", *CLOCK]
        run(*words, "-m", 64, "-o", "outer", *words, "-g", "-o", "inner", "true",
            user=own_user(), cwd=folder,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0)))
        said = hotlens("evlist", "-f", "-v", "-i", f"{folder}/inner").stdout
    assert "sample_stack_user: 7168" in said


@pytest.mark.parametrize("name, options, size, note", [
    ("intel", "-e cycles", 65528, None), ("intel", "-e cycles -m 64", 15360, None),
    ("intel", "-e cycles -m 8", 512, "too small"), ("intel", "-e page-faults -c 1", 512, "fast"),
    ("intel", "-e cycles --kernel-callchains", None, None),
    ("intel", "-e intel_pt//u -e cycles:u", None, "beside a hardware trace")])
def test_the_size_of_the_copy(machine, name, options, size, note):  # noqa: F811
    said = record("--dry-run", "-v", "-g", *options.split(), "true", env=machine(name)).stderr
    assert re.findall(r"sample_stack_user: (\d+)", said) == [str(size)] * bool(size)
    assert "CALLCHAIN" in said
    assert note in said if note else "follow frame pointers" not in said


@pytest.mark.slow
def test_copies_are_shortened_while_the_output_is_stuck(program):
    with started(HOTLENS, "record", *CLOCK, "-g", "-F", 10000, "-o", "-", "sh", "-c",
                 f"{program} alike 300; echo ended >&2") as recorder:
        while recorder.stderr.readline() not in ("ended\n", ""):
            pass
        Path("data").write_bytes(recorder.stdout.buffer.read())
        assert "were shortened" in recorder.stderr.read() and recorder.wait() == 0
    depths = [len(names) for names in our_names() if "under_first" in names]
    assert depths[0] > 60 and 2 < min(depths) < 40


def strip_frames(program, output):
    run(need("objcopy"), "-R", ".eh_frame", "-R", ".eh_frame_hdr", "-g", program, output)


@pytest.mark.slow
def test_a_copy_is_kept_for_rules_that_come_later(tmp_path):
    whole = build(SOURCE, tmp_path / "whole", "-fomit-frame-pointer",
                  "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    run(need("objcopy"), "--only-keep-debug", whole, "later")
    run("objcopy", "-g", "--add-gnu-debuglink=later", whole, "bare")
    os.rename("later", "hidden")
    record(*CLOCK, "-g", "./bare", "plain", 200)
    assert "without usable unwind rules" in read_stacks("data")[1]
    assert os.path.getsize("data") < 9 << 20
    os.rename("hidden", "later")
    assert_plain(our_names()[:100])


def test_sframe_alone_gives_whole_stacks(tmp_path):
    if "--gsframe" not in run(need("as"), "--help").stdout:
        pytest.skip("this assembler writes no SFrame")
    strip_frames(build(SOURCE, tmp_path / "both", "-fomit-frame-pointer", "-Wa,--gsframe"), "only")
    record(*CLOCK, "-g", "./only", "plain", 40)
    assert_plain(our_names())


@pytest.mark.parametrize("has_header", [True, False])
def test_entries_after_a_terminator(tmp_path, has_header):
    path = build(SOURCE, tmp_path / "program", "-fomit-frame-pointer",
                 *([] if has_header else ["-Wl,--no-eh-frame-hdr"]))
    # The first FDE becomes terminators, as where a tool has joined two sections.
    start = int(re.search(r"\.eh_frame +\S+ +\w+ (\w+)", run("readelf", "-SW", path).stdout)[1], 16)
    data = bytearray(path.read_bytes())
    entry = start + 4 + struct.unpack_from("I", data, start)[0]
    size = 4 + struct.unpack_from("I", data, entry)[0]
    data[entry:entry + size] = bytes(size)
    path.write_bytes(data)
    record(*CLOCK, "-g", path, "plain", 40)
    assert_plain(our_names())


@pytest.mark.slow
def test_a_killed_recorder_and_a_deleted_program_keep_their_stacks(program):
    with started(shutil.copy(program, "gone"), "plain", 60000, executable="./gone") as process:
        os.unlink("gone")
        with recorder_with_samples("-g", "-p", process.pid) as recorder:
            while os.path.getsize("data") < 100000:
                assert recorder.poll() is None
            recorder.send_signal(signal.SIGKILL)
        stacks, said = read_stacks("data")
    assert "unfinished" in said
    assert_plain(names_of(stacks))


@pytest.mark.slow
@pytest.mark.damage
def test_a_library_that_shrinks_does_not_end_the_recording(program, tmp_path):
    library = build(SOURCE, tmp_path / "library.so", "-DLIBRARY", "-shared", "-fPIC")
    record(*CLOCK, "-g", "sh", "-c", f"{program} loaded 2 {library}; {program} plain 40")
    assert not library.stat().st_size
    assert_plain(names_of(read_stacks("data", status=None)[0]))


@pytest.mark.slow
@pytest.mark.damage
@pytest.mark.parametrize("section", [".eh_frame", ".eh_frame_hdr", ".symtab"])
def test_a_damaged_program_does_not_end_the_recording(program, section):
    listing = run(need("readelf"), "-SW", program).stdout
    start, size = (int(number, 16) for number in
                   re.search(rf"{section} +\S+ +\w+ (\w+) (\w+)", listing).groups())
    data = bytearray(program.read_bytes())
    data[start + 8:start + size] = (b"\xf7\x01\x80" * size)[:size - 8]
    Path(shutil.copy(program, "damaged")).write_bytes(data)
    record(*CLOCK, "-g", "./damaged", "plain", 40)
    assert len(read_stacks("data", status=None)[0]) > 20


@pytest.mark.parametrize("flag, reason", [("-fno-omit-frame-pointer", "kernel's depth limit"),
                                          ("-fomit-frame-pointer", "the recorder could copy")])
def test_advice_on_a_deep_stack_fits_how_the_program_was_built(tmp_path, flag, reason):
    if int(open("/proc/sys/kernel/perf_event_max_stack").read()) > 200:
        pytest.skip("the kernel would follow these frame pointers further than the copy goes")
    (tmp_path / "deep.c").write_text("""#include "cpu_time.h"
        __attribute__((noinline)) int down(int depth) {
            volatile char room[64] = {0};
            if (depth)
                return down(depth - 1) + room[1];
            for (exit_after_cpu_milliseconds(40);;)
                room[0]++;
        }
        int main(void) { return down(2000); }""")
    program = build(tmp_path / "deep.c", tmp_path / "deep", "-O1", flag)
    hotlens("record", "-N", "-g", "-e", "cpu-clock:u", "-o", tmp_path / "data", program)
    assert reason in hotlens("script", "-i", tmp_path / "data", "-F", "ip").stderr
