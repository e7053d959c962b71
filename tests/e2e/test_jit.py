"""JIT code is named by what held its address at the time, and only from its own process's files."""
import os
import platform
import random
import re
import socket
import struct
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import build, hotlens, make_recording, need, run
from recording_support import started
from terminal import Terminal
from test_top import page_with, text_top

BASE, PID, USER = 0x7f0012340000, 4000000, 2**64 - 512
SECOND = 10**9
SAMPLE_ID_ALL, USE_CLOCKID, CLOCK_DATA, TIME_CONV = 1 << 18, 1 << 25, 29, 79
NOP, RETURN, HALT = b"\x90", b"\xc3", b"\xf4"
MEMORY = f"mmap start={BASE} size=0x10000 path=//anon"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def load(when, name, offset=0, code=NOP * 15 + RETURN, index=0):
    body = struct.pack("<IIQQQQ", PID, PID, BASE + offset, BASE + offset, len(code), index)
    body += name.encode() + b"\0" + code
    return struct.pack("<IIQ", 0, 16 + len(body), when) + body


def move(when, index, offset):
    return struct.pack("<IIQIIQQQQQ", 1, 64, when, PID, PID, 0, 0, BASE + offset, 16, index)


def at(when, offset=0, more=""):
    return f"sample time={when} ip={BASE + offset} {more}"


def words(*numbers):
    return ",".join(f"{number & 0xffffffff},{number >> 32}" for number in numbers)


def write(lines, head, pid):
    records = (line if "pid=" in line else f"{line} pid={pid}" for line in lines)
    return make_recording(Path("perf.data"), "\n".join(["arch value=x86_64", *head, *records, ""]))


def dumped(entries, *lines, clock=time.CLOCK_MONOTONIC, flags=0, head=()):
    dump = Path(f"jit-{PID}.dump").resolve()
    dump.write_bytes(struct.pack("<IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, PID, 0, flags) +
                     b"".join(entries))
    timing = "" if clock is None else f"flags={SAMPLE_ID_ALL | USE_CLOCKID} clockid={clock}"
    return write([f"mmap time=1 start=4096 size=4096 path={dump}", f"{MEMORY} time=2", *lines],
                 [*head, f"event fields=0x101a7 {timing}"], PID)


def script(*options):
    done = hotlens("script", "-G", "-F", "ip,sym", *options)
    return [line.split(None, 1)[1] for line in done.stdout.splitlines()], done.stderr


def report(*options):
    text = hotlens("report", "--stdio", "-g", "none", "--no-children", "-F", "sample,sym",
                   *options).stdout
    return sorted((name.strip(), int(count))
                  for count, name in re.findall(r"^ +(\d+) +\[.\] (.*)$", text, re.M))


def test_every_command_follows_time():
    entries = [load(100, "first"), load(100, "caller", 0x100), load(200, "second", 0, HALT * 16)]
    chain = f"chain={USER},{BASE + 1},{BASE + 0x105}"
    dumped(entries, *(at(when, 1, chain) for when in (100, 150, 199, 200)))
    hotlens("bundle", "-o", "all.tar.zst")
    for source in ("perf.data", "all.tar.zst"):
        assert script("-i", source) == (["first"] * 3 + ["second"], "")
        assert report("-i", source) == [("first", 3), ("second", 1)]
        folded = hotlens("export", "-i", source, "--format", "folded", "--weight", "samples",
                         "--split", "none").stdout
        assert sorted(folded.splitlines()) == ["caller;first 3", "caller;second 1"]
        for name, own, other in (("first", "nop", "hlt"), ("second", "hlt", "nop")):
            code = hotlens("annotate", "-i", source, "--stdio", name).stdout
            assert re.search(rf"100\.00.*\b{own}", code) and other not in code
        Path(f"jit-{PID}.dump").unlink(missing_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize("counts", [(5, 2, 1), (1, 5, 2), (2, 1, 5)])
def test_a_row_of_several_compiled_versions_opens_the_hottest_and_says_so(counts):
    data = dumped([load(10, "again", 0x100 * n, index=n) for n in range(3)],
                  *(at(20, 0x100 * n, f"count={count}") for n, count in enumerate(counts)))
    with Terminal("report", "-i", data.resolve(), "--no-children") as terminal:
        terminal.press(see="again")
        terminal.press("a", see="One of 3 compiled versions")
        terminal.press(see="Samples: 5 of")
        terminal.press(">", see="Samples: 2 of")


def test_moved_code_stays_one_function():
    dumped([load(100, "mover", index=7), move(200, 7, 0x40), load(300, "heir")],
           at(50), at(150), at(160, 0x40), at(250), at(260, 0x41), at(350), at(360, 0x42))
    assert script()[0] == ["[unknown]", "mover", "[unknown]", "[unknown]", "mover", "heir", "mover"]
    assert ("mover", 3) in report()


def test_jumps_and_calls_of_code_that_shares_its_address():
    def call(site, target):
        return b"\xe8" + struct.pack("<i", target - site - 5)

    code = call(0, 0x100) + call(5, 0x200) + b"\xeb\xf4"
    dumped([load(10, "old"), load(10, "callee", 0x100), load(10, "gone", 0x200),
            load(20, "heir", 0x200), load(20, "new", 0, code)], at(30))
    text = hotlens("annotate", "--stdio2", "new").stdout
    assert "callee" in text and "gone" not in text and "↑" in text


def test_code_outlasts_new_protections_and_is_inherited():
    dumped([load(100, "early"), load(300, "late")], f"{MEMORY} time=110", at(120),
           f"fork time=200 pid=9 ppid={PID} ptid={PID}", at(400, 0, "pid=9"), at(410),
           f"mmap time=500 start={BASE} size=4096 path=/absent.so", at(510))
    assert script()[0] == ["early", "early", "late", "[unknown]"]


@pytest.mark.parametrize("seed", range(3))
def test_random_loads_against_a_model(seed):
    dice, entries, samples, wanted, held = random.Random(seed), [], [], [], {}
    for step in range(1, 200):
        offset, size, name = dice.randrange(400), dice.randrange(1, 60), f"f{dice.randrange(50)}"
        entries.append(load(100 * step, name, offset, NOP * size))
        held.update(dict.fromkeys(range(offset, offset + size), name))
        for probe in dice.sample(range(460), 3):
            samples.append(at(100 * step + len(samples) % 3, probe))
            wanted.append(held.get(probe, "[unknown]"))
    dice.shuffle(entries)
    dumped(entries, *samples)
    assert script()[0] == wanted


DAY = 1_700_000_000 * SECOND


@pytest.mark.parametrize("stamp, options", [
    (lambda when: when + DAY, dict(head=[f"feature id={CLOCK_DATA} words=1,1,{words(DAY, 0)}"])),
    (lambda when: when + 5000, dict(clock=time.CLOCK_BOOTTIME, head=[
        f"feature id={CLOCK_DATA} words=1,7,{words(DAY, 0, 5000)}"])),
    (lambda when: when // 2, dict(clock=None, flags=1))], ids=["calendar", "boottime", "counter"])
def test_other_clocks_are_converted(stamp, options):
    dumped([load(stamp(100), "first"), load(stamp(200), "second")],
           f"record type={TIME_CONV} time=3 words=0,2,0", at(190), at(210), **options)
    assert script() == (["first", "second"], "")


@pytest.mark.parametrize("options", [dict(clock=None), dict(flags=1),
                                     dict(clock=time.CLOCK_MONOTONIC_RAW)])
def test_unrelated_clocks_name_all_candidates(options):
    dumped([load(100, "first"), load(200, "second", 8), load(300, "alone", 0x100)],
           at(10, 0), at(150, 9), at(160, 20), at(170, 0x100), **options)
    names, message = script()
    assert names == ["first", "first or second", "second", "alone"]
    assert "clock cannot be tied" in message


@pytest.mark.parametrize("kept", [6, 16, 60])
def test_a_dump_that_is_cut_short_is_told_if_names_are_missing(kept):
    entries = [load(10, "old"), load(20, "new", 0x100)[:kept]]
    dumped(entries, at(100))
    assert script() == (["old"], "")
    dumped(entries, at(100), at(110, 0x100))
    names, message = script()
    assert names == ["old", "[unknown]"] and f"jit-{PID}.dump ends within a record" in message


def test_garbage_in_a_dump_is_not_taken_for_its_end():
    dumped([load(10, "old"), b"garbage!" * 4, load(20, "new", 0x100)], at(100), at(110, 0x100))
    done = hotlens("script", "-G", "-F", "ip,sym", status=1)
    assert " old" in done.stdout and "at offset 0x74: a record of unknown type" in done.stderr


def test_a_dump_of_a_later_run_names_nothing():
    dumped([load(9000, "later")], at(100), "exit time=200")
    names, message = script()
    assert names == ["[unknown]"] and "after the recorded process had ended" in message


@pytest.mark.parametrize("seed", range(3))
def test_the_newest_line_of_a_map_wins(seed):
    dice, held, text = random.Random(seed), {}, ""
    for number in range(40):
        offset, size = dice.randrange(600), dice.randrange(1, 90)
        text += f"{BASE + offset:x} {size:x} f{number}\n"
        held.update(dict.fromkeys(range(offset, offset + size), f"f{number}"))
    Path("root/tmp").mkdir(parents=True)
    Path(f"root/tmp/perf-{PID}.map").write_text(text)
    write([f"{MEMORY} time=1", *(at(10 + offset, offset) for offset in range(700))], ["event"], PID)
    assert script("--symfs", "root")[0] == [held.get(offset, "[unknown]") for offset in range(700)]
    assert [row for row in report("--symfs", "root") if row[0][0] == "f"] == sorted(
        Counter(held.values()).items())


@pytest.fixture
def host_map():
    """The map of a pid that no process can have."""
    pid = 5000000 + os.getpid()
    path = Path(f"/tmp/perf-{pid}.map")
    path.write_text(f"{BASE:x} 10 named\n")
    yield pid, path
    path.unlink()


def lived(pid, *lives, host=socket.gethostname()):
    """A recording of processes that each lived between two counts of seconds after DAY."""
    lines = []
    for start, end in lives:
        lines += [f"fork time={start * SECOND} ppid=1 ptid=1 pid={pid}",
                  f"{MEMORY} time={start * SECOND + 1}", at(start * SECOND + 2),
                  f"exit time={end * SECOND}"]
    write(lines, [f"host value={host}", f"feature id={CLOCK_DATA} words=1,1,{words(DAY, 0)}",
                  "event"], pid)


def set_time(path, seconds):
    os.utime(path, ns=(DAY, DAY + seconds * SECOND + 1))


@pytest.mark.parametrize("written, change, reason", [
    (15, None, None), (9, None, "is older than"), (21, None, "was written after"),
    (15, "host", "made on another"), (15, "user", "belongs to another user")])
def test_a_map_must_be_the_processes_own(host_map, written, change, reason):
    pid, path = host_map
    lived(pid, (10, 20), **({"host": "elsewhere"} if change == "host" else {}))
    set_time(path, written)
    if change == "user":
        if os.geteuid():
            pytest.skip("only root can give a file away")
        os.chown(path, 54321, 54321)
    names, message = script()
    assert names == ["[unknown]" if reason else "named"]
    assert reason in message and message.count("\n") == 1 if reason else not message
    assert script("--symfs", "/") == (["named"], "")


def test_a_pid_that_is_used_twice_in_one_recording(host_map):
    pid, path = host_map
    lived(pid, (10, 20), (30, 40))
    set_time(path, 35)
    hotlens("bundle", "-o", "all.tar.zst")
    assert script()[0] == script("-i", "all.tar.zst")[0] == ["[unknown]", "named"]


def test_a_stale_map_is_told_without_a_reference_to_the_calendar(host_map):
    pid, path = host_map
    now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    path.touch()
    write([f"fork time={now} ppid=1 ptid=1 pid={pid}", f"{MEMORY} time={now + 1}", at(now + 2)],
          ["event"], pid)
    assert script()[0] == ["named"]
    os.utime(path, (0, time.time() - 3 * 86400))
    assert script()[0] == ["[unknown]"]


RUNTIME = r"""#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
static uint64_t now(int clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000000ull + t.tv_nsec;
}
/* Each word is a function at the one address. It runs for 50 ms, and while a file has its name. */
int main(int count, char **words) {
    static const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
    char name[64], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sprintf(name, "jit-%d.dump", getpid());
    int fd = open(name, O_CREAT | O_RDWR, 0644);
    uint32_t header[10] = {0x4a695444, 1, 40, 62, 0, getpid()};
    if (write(fd, header, 40) < 0 || !mmap(0, 4096, 5, MAP_PRIVATE, fd, 0)) return 1;
    memcpy(code, loop, sizeof loop);
    for (int i = 1; i < count; i++) {
        uint64_t record[12] = {96ull << 32, now(CLOCK_MONOTONIC), getpid() * 0x100000001ull,
                               (uintptr_t)code, (uintptr_t)code, sizeof loop, i};
        memcpy(stpcpy((char *)(record + 7), words[i]) + 1, loop, sizeof loop);
        uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + 50000000;
        if (write(fd, record, 96) < 0) return 1;
        while (now(CLOCK_THREAD_CPUTIME_ID) < end || access(words[i], F_OK) == 0)
            ((void (*)(long))code)(1000000);
    }
}"""


def record(*words):
    hotlens("record", "-e", "cpu-clock:u", "-o", "perf.data", *words)


def runtime():
    if platform.machine() != "x86_64":
        pytest.skip("the runtime's code is for x86-64")
    Path("runtime.c").write_text(RUNTIME)
    return build(Path("runtime.c"), "./runtime").resolve()


@pytest.mark.parametrize("options, names", [
    ([], {"first", "second"}), (["-k", "realtime"], {"first", "second"}),
    (["-k", "boottime", "-z"], {"first", "second"}), (["--no-clockid"], {"first or second"})])
def test_record_picks_a_clock_that_fits(perf_events, options, names):
    record(*options, "--", runtime(), "first", "second")
    assert {name for name in script()[0] if {"first", "second"} & set(name.split())} == names


def test_record_keeps_the_kernels_clock_for_a_dump_that_counts_cycles(perf_events, monkeypatch):
    monkeypatch.setenv("JITDUMP_USE_ARCH_TIMESTAMP", "1")
    record("true")
    assert "use_clockid" not in hotlens("evlist", "-v").stdout


def test_top_follows_a_dump_that_grows(perf_events):
    Path("first").touch()
    Path("second").touch()
    with started(runtime(), "first", "second") as process:
        with text_top("-e", "cpu-clock:u", "-p", process.pid, "-F", 200) as top:
            page_with(top, lambda page: "] first" in page)
            Path("first").unlink()
            page_with(top, lambda page: "] second" in page)


def test_node_like_perf_inject(perf_events):
    perf, node = need("perf"), need("node")
    record("--no-buildid-mmap", "--", node, "--perf-prof", "-e", """
        for (let i = 0; process.cpuUsage().user < 250000; i++)
            new Function(`return function f${i}(n) { let t = ${i};
                for (let j = 0; j < n; j++) t = (t * 3 + j) | 0; return t }`)()(2e6)""")
    run(perf, "--buildid-dir", Path("cache").resolve(), "inject", "--jit", "-i", "perf.data",
        "-o", "injected")
    fields = ("script", "--ns", "-F", "time,ip,sym,dso")
    theirs = run(perf, *fields, "-i", "injected").stdout
    ours = hotlens(*fields).stdout
    named = r"(\d+\.\d+): +\w+ (JS:.*) \(/.*\)"
    assert re.findall(named, ours) == re.findall(named, theirs) != []
