"""Measures `record -g` on programs without frame pointers, as a user without privileges.

Run as root, it records as nobody under the default lock limit. The recorder's CPU time is that of
the whole run less the program's own. The slowdown compares the least CPU time of several runs.
"""
from __future__ import annotations

import argparse
import os
import re
import resource
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from model import ROOT
from run import print_heading, print_row

WORKLOADS = ROOT / "bench/workloads"
PYTHON_WORK = ("import argparse, ast, inspect; text = inspect.getsource(argparse); "
               "[ast.unparse(ast.parse(text)) for _ in range(20)]")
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


def record(folder: Path, how: str, command: str) -> Run:
    """Records a shell command into folder/data."""
    words = ["./hotlens", "record", "-N", "-e", "cpu-clock:u", "--call-graph", how, "-o", "data",
             "bash", "-c", f"{command} >/dev/null; times"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(words, cwd=folder, user="nobody" if os.geteuid() == 0 else None,
                          env={**os.environ, "HOME": str(folder)}, preexec_fn=limit_locking,
                          capture_output=True, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    program = sum(60 * int(minutes) + float(seconds)
                  for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", done.stdout))
    total = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    lost = sum(map(int, re.findall(r"(\d+) records were lost", done.stderr)))
    return Run(program, total - program, lost)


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
    commands["CPython on two cores"] = "{{ {0} & {0}; wait; }}".format(commands["CPython"])
    return commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--runs", type=int, default=5, help="of each program in each way")
    args = parser.parse_args()
    print_heading("record -g", "Whole stacks", "Bytes a sample", "Lost", "Recorder's µs a sample",
                  "Slower than fp", "Targets")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        folder.chmod(0o777)
        shutil.copy(args.build / "hotlens", folder)
        for name, command in prepare_programs(folder).items():
            pairs = [(record(folder, "fp", command), record(folder, "auto", command))
                     for _ in range(args.runs)]
            stacks, cut = count_stacks(folder)
            whole, size = 100 - 100 * cut / stacks, (folder / "data").stat().st_size / stacks
            lost = sum(ours.lost for _, ours in pairs)
            cost = 1e6 * pairs[-1][1].recorder_seconds / stacks
            plain, unwound = (min(run.program_seconds for run in runs) for runs in zip(*pairs))
            points = 100 * (unwound / plain - 1)
            misses = [target for target, is_met in (
                ("stacks", whole >= LEAST_WHOLE), ("size", size <= MOST_BYTES),
                ("losses", not lost), ("CPU", cost <= MOST_MICROSECONDS),
                ("slowdown", points <= MOST_POINTS)) if not is_met]
            print_row(name, f"{whole:.1f}%", f"{size:.0f}", str(lost), f"{cost:.1f}",
                      f"{points:+.1f}%", "missed: " + ", ".join(misses) if misses else "met")


if __name__ == "__main__":
    main()
