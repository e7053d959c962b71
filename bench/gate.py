"""Tries `diff --fail-above 5` on real runs: how often it cries wolf, and how often it catches.

Each trial records five runs of each version of a program, in turns, and compares each version with
the first. On top of the machine's own drift, every run does up to --drift percent more rounds, at
random, which is what a slower machine looks like in a recording.
"""
from __future__ import annotations

import argparse
import os
import random
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from model import ROOT, run
from run import print_row

RUNS = 5
PASS, UNDECIDED, REGRESSION = 0, 1, 2


class Version(NamedTuple):
    title: str
    search: int  # percent of the usual work
    others: int
    wrong: tuple[int, ...]  # exit statuses that at most one trial in 20 may have


BASELINE = Version("Baseline", 100, 100, ())
VERSIONS = [
    Version("Unchanged", 100, 100, (REGRESSION,)),
    Version("One function 20% slower", 120, 100, (PASS, UNDECIDED)),
    Version("All but one 10% faster", 100, 90, (REGRESSION,)),
    Version("All 30% slower", 130, 130, (PASS,)),
]


def judge(hotlens: Path, old: list[Path], new: list[Path]) -> int:
    done = subprocess.run([hotlens, "diff", "--fail-above", "5", *old, "--vs", *new],
                          capture_output=True, text=True)
    if done.returncode not in (PASS, REGRESSION) and "--fail-above: " not in done.stderr:
        raise SystemExit(done.stderr)
    return done.returncode


def print_results(results: dict[Version, Counter[int]], trials: int) -> None:
    print_row("Version", "Passed", "Undecided", "Regression", "Target")
    print_row(*["---"] * 5)
    for version, seen in results.items():
        is_met = 20 * sum(seen[status] for status in version.wrong) <= trials
        print_row(version.title, *(str(seen[status]) for status in (PASS, UNDECIDED, REGRESSION)),
                  "met" if is_met else "missed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=400, help="of the shortest run")
    parser.add_argument("--drift", type=float, default=40)
    args = parser.parse_args()
    hotlens = args.build.resolve() / "hotlens"
    chance = random.Random(1)
    results: dict[Version, Counter[int]] = {version: Counter() for version in VERSIONS}
    with tempfile.TemporaryDirectory(dir=args.build) as name:
        folder = Path(name).resolve()
        os.environ.update(HOME=str(folder), DEBUGINFOD_URLS="")
        run("cc", "-O2", "-g", ROOT / "bench/workloads/stages.c", "-o", folder / "stages")
        paths = {version: [folder / f"{side}-{number}.data" for number in range(RUNS)]
                 for side, version in enumerate([BASELINE, *VERSIONS])}
        for _ in range(args.trials):
            for number in range(RUNS):
                for version, files in paths.items():
                    rounds = round(args.rounds * chance.uniform(1, 1 + args.drift / 100))
                    run(hotlens, "record", "-q", "-e", "cpu-clock", "-F", "20000",
                        "-o", files[number], folder / "stages",
                        str(rounds), str(version.search), str(version.others))
            for version, seen in results.items():
                seen[judge(hotlens, paths[BASELINE], paths[version])] += 1
    print_results(results, args.trials)


if __name__ == "__main__":
    main()
