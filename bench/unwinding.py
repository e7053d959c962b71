"""Measures `record -g` on programs without frame pointers, as a user without privileges.

Run as root, it records as nobody under the default lock limit. The recorder's CPU time is that of
the whole run less the program's own. For the slowdown, two copies of the program share one CPU, one
under each kind of recording, so that whatever else slows the machine slows both alike.
"""
from __future__ import annotations

import argparse
import os
import re
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from model import ROOT
from run import print_heading, print_row

WORKLOADS = ROOT / "bench/workloads"
PYTHON_WORK = ("import argparse, ast, inspect; text = inspect.getsource(argparse); "
               "[ast.unparse(ast.parse(text)) for _ in range(20)]")
BOTH_CORES = "CPython on two cores"
LOCK_LIMIT = 8 << 20
LEAST_WHOLE, MOST_BYTES, MOST_MICROSECONDS, MOST_POINTS = 99, 800, 15, 2


@dataclass
class Run:
    program_seconds: float
    recorder_seconds: float
    lost: int


def limit_locking() -> None:
    limit = min(LOCK_LIMIT, resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] % (1 << 64))
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))


def start(folder: Path, options: str, command: str) -> subprocess.Popen[str]:
    words = ["./hotlens", "record", "-N", "-e", "cpu-clock:u", *options.split(),
             "bash", "-c", f"{command} >/dev/null; times"]
    return subprocess.Popen(words, cwd=folder, user="nobody" if os.geteuid() == 0 else None,
                            env={**os.environ, "HOME": str(folder)}, preexec_fn=limit_locking,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(recorder: subprocess.Popen[str]) -> Run:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    times, said = recorder.communicate()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if recorder.returncode:
        raise SystemExit(said)
    program = sum(60 * int(minutes) + float(seconds)
                  for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", times))
    total = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    lost = sum(map(int, re.findall(r"(\d+) records were lost", said)))
    return Run(program, total - program, lost)


def measure_slowdown(folder: Path, command: str, seconds: float) -> list[float]:
    """In percent, for each pair of runs. Small buffers for fp leave the lock limit to the other."""
    pinned = f"taskset -c {max(os.sched_getaffinity(0))} {command}"
    end = time.monotonic() + seconds
    points: list[float] = []
    while len(points) < 2 or time.monotonic() < end:
        pair = [start(folder, options, pinned)
                for options in ("--call-graph fp -m 32 -o plain", "-g -o unwound")]
        plain, unwound = (finish(recorder).program_seconds for recorder in pair)
        points.append(100 * (unwound / plain - 1))
    return points


def count_stacks(folder: Path) -> tuple[int, int]:
    """All stacks, and those that are cut or doubtful."""
    done = subprocess.run(["./hotlens", "script", "-f", "-v", "-i", "data", "-F", "tid,ip"],
                          cwd=folder, capture_output=True, text=True, check=True)
    cut = re.search(r"of stacks \((\d+) of", done.stderr)
    return len(re.findall(r"^ *\d+", done.stdout, re.M)), int(cut[1]) if cut else 0


def prepare_programs(folder: Path) -> dict[str, str]:
    """The command of each program whose compiler is installed."""
    shutil.copy(WORKLOADS / "patterns.cpp", folder)
    commands = {"CPython": f"/usr/bin/python3 -c '{PYTHON_WORK}'"}
    if clang := shutil.which("clang++-19") or shutil.which("clang++"):
        commands["clang++ -O2"] = f"{clang} -O2 -c patterns.cpp -o /dev/null"
    for name, words in (("Rust", ["rustc", "-O", "-o", "Rust", str(WORKLOADS / "sorting.rs")]),
                        ("Go", ["go", "build", "-o", "Go", str(WORKLOADS / "sorting.go")])):
        if shutil.which(words[0]):
            subprocess.run(words, cwd=folder, check=True)
            commands[name] = f"./{name}"
    commands[BOTH_CORES] = "{{ {0} & {0}; wait; }}".format(commands["CPython"])
    return commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seconds", type=float, default=6, help="for each program's slowdown")
    parser.add_argument("names", nargs="*", help="the programs; all by default")
    args = parser.parse_args()
    print_heading("record -g", "Whole stacks", "Bytes a sample", "Lost", "Recorder's µs a sample",
                  "Slower than fp", "Targets")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        folder.chmod(0o777)
        shutil.copy(args.build / "hotlens", folder)
        for name, command in prepare_programs(folder).items():
            if args.names and name not in args.names:
                continue
            alone = finish(start(folder, "-g -o data", command))
            stacks, cut = count_stacks(folder)
            whole, size = 100 - 100 * cut / stacks, (folder / "data").stat().st_size / stacks
            lost, cost = alone.lost, 1e6 * alone.recorder_seconds / stacks
            pairs = [] if name == BOTH_CORES else measure_slowdown(folder, command, args.seconds)
            points = statistics.median(pairs or [0])
            slowdown = f"{points:+.1f}% ({min(pairs):+.1f} to {max(pairs):+.1f})" if pairs else ""
            misses = [target for target, is_met in (
                ("stacks", whole >= LEAST_WHOLE), ("size", size <= MOST_BYTES),
                ("losses", not lost), ("CPU", cost <= MOST_MICROSECONDS),
                ("slowdown", points <= MOST_POINTS)) if not is_met]
            print_row(name, f"{whole:.1f}%", f"{size:.0f}", str(lost), f"{cost:.1f}",
                      slowdown, "missed: " + ", ".join(misses) if misses else "met")


if __name__ == "__main__":
    main()
