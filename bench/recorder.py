"""Compares the recorder's own CPU time and lost samples with perf's, at high sampling rates.

Each recorder attaches to the same workload with -p, so that its time is not mixed with the
workload's. The targets are no more CPU time and no more lost samples than the better perf.
"""
from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from model import ROOT
from run import print_row

RUNS = 3
WORKLOAD = ["python3-dbg", str(ROOT / "bench/workloads/interpreter.py"), "1000"]
MODES = ["-F 20000 --call-graph fp", "--call-graph dwarf", "-F 20000 --call-graph dwarf"]


def measure(recorder: str, hotlens: str, mode: str, seconds: str, path: str) -> tuple[float, int]:
    """The CPU seconds of one recording, and the samples that it lost."""
    with subprocess.Popen(WORKLOAD, stdout=subprocess.DEVNULL) as workload:
        words = [recorder, "record", "-q", "-e", "cpu-clock", *mode.split(), "-o", path,
                 "-p", str(workload.pid), "sleep", seconds]
        _, status, usage = os.wait4(os.posix_spawnp(recorder, words, os.environ), 0)
        workload.kill()
    if status:
        raise SystemExit(f"{' '.join(words)} failed")
    records = subprocess.run([hotlens, "script", "-i", path, "--show-lost-events", "-G", "-F",
                              "tid"],
                             capture_output=True, text=True, check=True).stdout
    os.unlink(path)
    return usage.ru_utime + usage.ru_stime, sum(map(int, re.findall(r"lost (\d+)", records)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seconds", default="3", help="the length of each recording")
    args = parser.parse_args()
    hotlens = str(args.build.resolve() / "hotlens")
    recorders = [hotlens, "perf", *filter(None, [os.environ.get("NEWEST_PERF")])]
    versions = [subprocess.check_output([recorder, "--version"], text=True).replace("version ", "")
                for recorder in recorders]
    print_row("Recording", *map(str.strip, versions), "Targets")
    print_row(*["---"] * (len(recorders) + 2))
    with tempfile.TemporaryDirectory(dir=args.build) as folder:
        os.environ.update(HOME=os.path.abspath(folder), DEBUGINFOD_URLS="")
        for mode in MODES:
            figures = []
            for recorder in recorders:
                times, losses = zip(*(measure(recorder, hotlens, mode, args.seconds,
                                              f"{folder}/data")
                                      for _ in range(RUNS)))
                figures.append((statistics.median(times), statistics.median(losses)))
            misses = [name for name, (ours, *theirs) in zip(("CPU", "losses"), zip(*figures))
                      if ours > min(theirs)]
            print_row(mode, *(f"{time:.3f} s, {lost} lost" for time, lost in figures),
                      "missed: " + ", ".join(misses) if misses else "met")


if __name__ == "__main__":
    main()
