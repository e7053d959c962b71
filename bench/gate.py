"""Tries `diff --fail-above 5` on real runs: how often it cries wolf, and how often it catches.

Each trial records five runs of a program, five more of the same, and five of a build in which one
function does 20% more work, in turns. The targets: at most one false alarm in 20 trials, and the
slower function named in at least 19 of 20.
"""
from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from model import ROOT, run
from run import print_row

RUNS = 5
PROGRAMS = {"old": "stages", "same": "stages", "slow": "stages-slow"}
REGRESSION = 2
OPTIONS = ["--fail-above 5", "--fail-above 5 --calibrate"]

Result = tuple[bool, dict[str, Any]]


def compare(hotlens: Path, folder: Path, side: str, options: str) -> Result:
    """Whether the gate failed, and the change of the function that the slow build alters."""
    old, new = (sorted(folder.glob(f"{name}-*.data")) for name in ("old", side))
    done = subprocess.run([hotlens, "diff", "--json", *options.split(), *old, "--vs", *new],
                          capture_output=True, text=True)
    if done.returncode not in (0, REGRESSION):
        raise SystemExit(done.stderr)
    rows = json.loads(done.stdout)["tables"][0]["rows"]
    return (done.returncode == REGRESSION,
            next(row["changes"][0] for row in rows if row["keys"]["symbol"] == "search"))


def print_results(options: str, same: list[Result], slow: list[Result]) -> None:
    trials = len(same)
    alarms = sum(failed for failed, _ in same)
    caught = sum(change["gate"] == "failed" for _, change in slow)
    print_row(f"diff {options}", "Failed", "Median change of the function", "Target")
    print_row(*["---"] * 4)
    for title, count, results, is_met in (("Unchanged", alarms, same, alarms * 20 <= trials),
                                          ("20% slower", caught, slow,
                                           caught * 20 >= trials * 19)):
        percent = statistics.median(change["change_percent"] for _, change in results)
        margin = statistics.median(100 * (change["high"] - change["change"]) / change["before"]
                                   for _, change in results)
        print_row(title, f"{count} of {trials}", f"{percent:+.1f}% ± {margin:.1f}%",
                  "met" if is_met else "missed")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--trials", type=int, default=20)
    args = parser.parse_args()
    hotlens = args.build.resolve() / "hotlens"
    results: dict[tuple[str, str], list[Result]] = {
        (options, side): [] for options in OPTIONS for side in ("same", "slow")}
    with tempfile.TemporaryDirectory(dir=args.build) as name:
        folder = Path(name).resolve()
        os.environ.update(HOME=str(folder), DEBUGINFOD_URLS="")
        for program, extra in ("stages", 0), ("stages-slow", 20):
            run("cc", "-O2", "-g", f"-DEXTRA={extra}", ROOT / "bench/workloads/stages.c",
                "-o", folder / program)
        for _ in range(args.trials):
            for number in range(RUNS):
                for side, program in PROGRAMS.items():
                    run(hotlens, "record", "-q", "-e", "cpu-clock", "-F", "10000",
                        "-o", folder / f"{side}-{number}.data", folder / program)
            for (options, side), trials in results.items():
                trials.append(compare(hotlens, folder, side, options))
    for options in OPTIONS:
        print_results(options, results[options, "same"], results[options, "slow"])


if __name__ == "__main__":
    main()
