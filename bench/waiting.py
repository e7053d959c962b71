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
from pathlib import Path

from model import ROOT
from run import print_row
from scaling import SAMPLE, repeat_samples

RUNS = 3
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
RECORD = ["./hotlens", "record", "-q", "-N", "-e", "cpu-clock", "-o", "data"]
FORK, EXIT = 7, 4


def run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, check=True)


def own_clocks(*words: str) -> dict[str, int]:
    """Runs the workload, and returns the nanoseconds that it measured for each function."""
    return {name: int(length) for name, length in map(str.split, run(*words).stdout.splitlines())}


def record(user: list[str], *workload: str) -> dict[str, int]:
    Path("data").unlink(missing_ok=True)
    return own_clocks(*user, *RECORD, "--off-cpu", "./waits", *workload)


def records(path: str) -> list[tuple[int, bytes]]:
    content = Path(path).read_bytes()
    at, size = struct.unpack_from("QQ", content, 40)
    found, end = [], at + size
    while at < end:
        kind, _, length = struct.unpack_from("IHH", content, at)
        found.append((kind, content[at + 8:at + length]))
        at += length
    return found


def lifetime_error() -> float:
    """The worst error of a thread's total, against the kernel's records of its start and end."""
    times: dict[int, dict[int, int]] = {FORK: {}, EXIT: {}}
    for kind, body in records("data"):
        if kind in times:
            _, _, tid, _, moment = struct.unpack_from("IIIIQ", body)
            times[kind][tid] = moment
    report = run("./hotlens", "report", "-f", "-i", "data", "--wall", "-F", "period,tid", "-s",
                 "tid", "--no-children", "-g", "none", "-q").stdout
    totals = {int(thread.split(":")[0]): int(period)
              for period, thread in (line.split() for line in report.splitlines() if line.strip())}
    return max(abs(totals[tid] / (times[EXIT][tid] - start) - 1)
               for tid, start in times[FORK].items())


def wait_error(truth: dict[str, int]) -> float:
    folded = run("./hotlens", "export", "-f", "-i", "data", "--wall", "--idle-threads",
                 "--format", "folded").stdout
    stacks = [line.rsplit(" ", 1) for line in folded.splitlines()]
    return max(abs(sum(int(length) for stack, length in stacks if name in stack.split(";")) /
                   truth[name] - 1) for name in truth.keys() - {"main", "compute", "sync_file"})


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


def measure_user(name: str, user: list[str], rounds: str) -> None:
    error = wait_error(record(user, "100"))
    show(f"{name}: the worst thread against its lifetime", lifetime_error(), ".2%", 0.01)
    show(f"{name}: the worst wait of 100 ms against its clock", error, ".2%", 0.02)
    show(f"{name}: the same of 2 ms", statistics.median(
        wait_error(record(user, "2")) for _ in range(RUNS)), ".2%", 0.02)
    ratios, losses = [], 0
    for _ in range(RUNS):
        alone = own_clocks(*user, "./waits", "pass", rounds)["pass"]
        ratios.append(record(user, "pass", rounds)["pass"] / alone)
        losses += lost_records()
    show(f"{name}: passing a byte, against no recorder", statistics.median(ratios), ".2f", 2)
    show(f"{name}: such runs that lost a record", losses, ".0f", 0)


def measure_report(switches: int) -> None:
    record([], "pass", str(switches // 2))
    wall = report_seconds("-i", "data", "--wall")
    run(*RECORD, "-g", "./waits", "pass", "20000")
    samples = sum(kind == SAMPLE for kind, _ in records("data"))
    repeat_samples(Path("data"), Path("many"), switches // samples + 1)
    show(f"report --wall on {switches:,} switches, against as many samples",
         wall / report_seconds("-i", "many"), ".2f", 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--switches", type=int, default=10**7)
    args = parser.parse_args()
    hotlens = args.build.resolve() / "hotlens"
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        os.chdir(folder)
        os.environ.update(HOME=folder, DEBUGINFOD_URLS="")
        shutil.copy(hotlens, folder)
        run("gcc", "-O2", "-g", "-pthread", str(ROOT / "tests/data/waits.c"), "-o", "waits")
        print_row("Step", "Measured", "At most", "Target")
        print_row(*["---"] * 4)
        users: dict[str, list[str]] = (
            {"this user": []} if os.geteuid() else {"root": [], "nobody": NOBODY})
        for name, user in users.items():
            measure_user(name, user, str(args.switches // 50))
        measure_report(args.switches)


if __name__ == "__main__":
    main()
