"""Measures `record --off-cpu` and `report --wall` against their targets.

Run it as root on a machine with nothing else to do. It then records as root and as nobody.
"""
from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import struct
import subprocess
import tempfile
import time
from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from model import ROOT
from run import print_row
from scaling import SAMPLE, repeat_samples

RUNS = 3
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
RECORD = ["./hotlens", "record", "-q", "-N", "-e", "cpu-clock", "-o", "data"]
FORK, EXIT, SWITCH = 7, 4, 14
WAITING = {"nap", "nap_under_alloca", "take_lock", "read_pipe", "read_socket", "await_child",
           "touch_page"}
BLOCKED = {"[sleep]", "[lock]", "[pipe or socket]", "[child]", "[page fault]"}
ROUNDS = 50000
FIELDS = 1 << 16 | 1 << 8 | 1 << 5 | 7  # the id, period, chain, time, thread and address
START, TURN, TURNS, UNITS_IN_A_SLAB = 10**9, 4000, 32, 625


def run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, check=True)


def own_clocks(*words: str) -> dict[str, int]:
    """Runs the workload, and returns the nanoseconds that it measured for each function."""
    return {name: int(length) for name, length in map(str.split, run(*words).stdout.splitlines())}


def record(user: list[str], *workload: str) -> dict[str, int]:
    Path("data").unlink(missing_ok=True)
    return own_clocks(*user, *RECORD, "--off-cpu", "./waits", *workload)


def records(path: str) -> list[tuple[int, int, bytes]]:
    content = Path(path).read_bytes()
    at, size = struct.unpack_from("QQ", content, 40)
    found, end = [], at + size
    while at < end:
        kind, misc, length = struct.unpack_from("IHH", content, at)
        found.append((kind, misc, content[at + 8:at + length]))
        at += length
    return found


def lifetime_error() -> float:
    """The worst error of a thread's total, against the kernel's records of its start and end."""
    times: dict[int, dict[int, int]] = {FORK: {}, EXIT: {}}
    for kind, _, body in records("data"):
        if kind in times:
            _, _, tid, _, moment = struct.unpack_from("IIIIQ", body)
            times[kind][tid] = moment
    report = run("./hotlens", "report", "-f", "-i", "data", "--wall", "-F", "period,tid", "-s",
                 "tid", "--no-children", "-g", "none", "-q").stdout
    totals = {int(thread.split(":")[0]): int(period)
              for period, thread in (line.split() for line in report.splitlines() if line.strip())}
    return max(abs(totals[tid] / (times[EXIT][tid] - start) - 1)
               for tid, start in times[FORK].items())


def wait_errors(truth: dict[str, int]) -> dict[str, float]:
    """By function: its waits against its time off the CPU, where that is 1 ms or more."""
    folded = run("./hotlens", "export", "-f", "-i", "data", "--wall", "--idle-threads",
                 "--format", "folded").stdout
    stacks = [(stack.split(";"), int(length))
              for stack, length in (line.rsplit(" ", 1) for line in folded.splitlines())]
    waited = {name: truth[name] - truth[f"{name}.cpu"] for name in WAITING & truth.keys()}
    return {name: abs(sum(length for frames, length in stacks
                          if name in frames and frames[-1] in BLOCKED) / own - 1)
            for name, own in waited.items() if own >= 10**6}


def lost_records() -> int:
    report = json.loads(run("./hotlens", "report", "-f", "-i", "data", "--json").stdout)
    return sum("were lost" in str(warning) for warning in report["warnings"])


def report_seconds(*words: str) -> float:
    def once() -> float:
        start = time.perf_counter()
        run("./hotlens", "report", "-f", "--stdio", *words)
        return time.perf_counter() - start
    return statistics.median(once() for _ in range(RUNS))


def show(step: str, figure: float, form: str, target: float) -> None:
    print_row(step, format(figure, form), format(target, form),
              "met" if figure <= target else "missed")


def measure_waits(name: str, user: list[str]) -> None:
    for milliseconds, runs in (100, 1), (2, 9), (1, 9):
        errors = [wait_errors(record(user, str(milliseconds))) for _ in range(runs)]
        if runs == 1:
            show(f"{name}: the worst thread against its lifetime", lifetime_error(), ".2%", 0.01)
        show(f"{name}: the worst kind of wait of {milliseconds} ms against its clocks",
             max(statistics.median(one[kind] for one in errors if kind in one)
                 for kind in set().union(*errors)), ".2%", 0.02)
        each = [error for one in errors for error in one.values()]
        print_row(f"{name}: such waits that are further off",
                  f"{sum(error > 0.02 for error in each)} of {len(each)}", "", "")


def measure_passing(name: str, user: list[str]) -> None:
    """Left to itself, the scheduler joins or parts the threads, which changes the time fourfold."""
    first, *others = map(str, sorted(os.sched_getaffinity(0)))
    places = {"two CPUs": ["15000", first, others[0]]} if others else {}
    losses = 0
    for place, words in {**places, "one CPU": [str(ROUNDS), first, first]}.items():
        ratios = []
        for _ in range(RUNS):
            alone = own_clocks(*user, "./waits", "pass", *words)["pass"]
            ratios.append(record(user, "pass", *words)["pass"] / alone)
            losses += lost_records()
        show(f"{name}: passing a byte on {place}, against no recorder", statistics.median(ratios),
             ".2f", 2)
    show(f"{name}: such runs that lost a record", losses, ".0f", 0)


def script_of_switches() -> str:
    """Two threads, each with the buffer of its own CPU, take turns as `perf record` sees them."""
    lines = ["arch value=x86_64",
             f"event name=cpu-clock type=1 config=0 fields={FIELDS} flags={1 << 18 | 1 << 26}",
             f"event name=context-switches type=1 config=3 fields={FIELDS}",
             "mmap start=0x10000 size=0x1000 path=//anon time=1"]
    for tid in 1, 2:
        calls = ",".join(str(0x10000 + 64 * tid + frame) for frame in range(7))
        stack = f"ip={0x10000 + 64 * tid} chain={2**64 - 512},{calls}"
        for turn in range(TURNS):
            start = START + (2 * turn + tid - 1) * TURN
            lines += [f"record type={SWITCH} tid={tid} time={start}",
                      *[f"sample tid={tid} time={start + 1} period=250000 {stack}"] * (turn == 0),
                      f"sample event=1 tid={tid} time={start + TURN - 200} {stack}",
                      f"record type={SWITCH} misc={1 << 13} tid={tid} time={start + TURN - 100}"]
    return "\n".join([*lines, ""])


def write_switches(maker: Path, switches: int, kinds: set[int]) -> None:
    """Writes `many`, with the script's records of these kinds over and over at later times."""
    subprocess.run([maker, "data"], input=script_of_switches(), text=True, check=True)
    unit, times = array("Q"), []
    for kind, misc, body in records("data"):
        if kind in kinds:
            times.append(len(unit) + (4 if kind == SAMPLE else 2))
            unit.frombytes(struct.pack("IHH", kind, misc, 8 + len(body)) + body)
    slab, span = unit * UNITS_IN_A_SLAB, 2 * TURNS * TURN

    def slabs() -> Iterator[bytes]:
        for first in range(0, switches // (2 * TURNS), UNITS_IN_A_SLAB):
            for at in times:
                start = unit[at] + (first + 1) * span
                slab[at::len(unit)] = array("Q", range(start, start + UNITS_IN_A_SLAB * span, span))
            yield slab.tobytes()
    content = Path("data").read_bytes()
    end = sum(struct.unpack_from("QQ", content, 40))
    with open("many", "wb") as file:
        file.writelines(chain([content[:end]], slabs()))
        added, tail = file.tell() - end, bytearray(content[end:])
        for section in range(int.from_bytes(content[72:104], "little").bit_count()):
            offset, = struct.unpack_from("Q", tail, 16 * section)
            struct.pack_into("Q", tail, 16 * section, offset + added)
        file.write(tail)
        file.seek(48)
        file.write(struct.pack("Q", struct.unpack_from("Q", content, 48)[0] + added))


def measure_report(maker: Path, switches: int) -> None:
    """Repeats the last recording of passing, whose size grows with its time."""
    repeat_samples(Path("data"), Path("many"), switches // (2 * ROUNDS))
    own = report_seconds("-i", "many", "--wall")
    write_switches(maker, switches, {SAMPLE, SWITCH})
    others = report_seconds("-i", "many", "--wall")
    write_switches(maker, switches, {SAMPLE})
    plain = report_seconds("-i", "many")
    for name, seconds in ("record --off-cpu", own), ("perf's layout", others):
        show(f"report --wall on {switches:,} switches ({name}, {seconds:.2f} s), "
             f"against as many samples ({plain:.2f} s)", seconds / plain, ".2f", 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--switches", type=int, default=10**7)
    args = parser.parse_args()
    build = args.build.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        os.chdir(folder)
        os.environ.update(HOME=folder, DEBUGINFOD_URLS="")
        shutil.copy(build / "hotlens", folder)
        run("gcc", "-O2", "-g", "-pthread", str(ROOT / "tests/data/waits.c"), "-o", "waits")
        print_row("Step", "Measured", "At most", "Target")
        print_row(*["---"] * 4)
        users: dict[str, list[str]] = (
            {"this user": []} if os.geteuid() else {"root": [], "nobody": NOBODY})
        for name, user in users.items():
            measure_waits(name, user)
            measure_passing(name, user)
        measure_report(build / "tests/make_recording", args.switches)


if __name__ == "__main__":
    main()
