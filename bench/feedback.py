"""Measures `export` for compilers and fleets: what a rebuilt program gains, how fast branch stacks
are converted, and what merging many recordings costs.

The program is Lua 5.2's interpreter, whose source is in Debian's librust-lua52-sys-dev.
"""
from __future__ import annotations

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from model import ROOT, Place, output_of, run
from run import print_heading, print_row
from scaling import judged, repeat_samples

GAIN_TARGET, CONVERSION_TARGET, MERGING_TARGET = 6, 20, 2
LLVM = Path("/usr/lib/llvm-19/bin")
SCRIPT = ROOT / "bench/workloads/mixed.lua"
OTHER_SCRIPT = ROOT / "bench/workloads/other.lua"
Command = Sequence[str | Path]


def build_lua(output: str, *flags: str) -> None:
    sources = [path for path in sorted(Path("/usr/share/cargo/registry").glob(
        "lua52-sys-*/lua/src/*.c")) if path.name != "luac.c"]
    run(LLVM / "clang", "-O2", "-w", "-gline-tables-only", "-fdebug-info-for-profiling",
        "-ffunction-sections", "-fuse-ld=lld", "-Wl,--emit-relocs", "-DLUA_USE_POSIX", *flags,
        *sources, "-lm", "-o", output)


def record(hotlens: Path, output: str, *command: str | Path) -> None:
    run(hotlens, "record", "-q", "-e", "cpu-clock", "-F", "20000", "-o", output, *command)


def measure_gains(place: Place, runs: int) -> None:
    hotlens = place.build / "hotlens"
    build_lua("lua")
    record(hotlens, "train.data", "./lua", SCRIPT, "1", "300")
    for name in "lua.prof", "lua.fdata", "lua.order":
        run(hotlens, "export", "-q", "-i", "train.data", "-o", name)
    build_lua("lua-profi", "-fprofile-sample-use=lua.prof", "-fsample-profile-use-profi")
    build_lua("lua-clang", "-fprofile-sample-use=lua.prof")
    build_lua("lua-order", "-Wl,--symbol-ordering-file=lua.order")
    run(LLVM / "llvm-bolt", "lua", "-data", "lua.fdata", "-o", "lua-bolt",
        "-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions")
    rebuilt = ["lua-profi", "lua-clang", "lua-bolt", "lua-order"]
    print_heading("Script", "Build", f"Less time ({GAIN_TARGET}%)", "hotlens diff")
    for script in SCRIPT, OTHER_SCRIPT:
        for number in range(runs):
            for name in "lua", *rebuilt:
                record(hotlens, f"{name}-{number}.data", f"./{name}", script, "7", "20")
        for name in rebuilt:
            old, new = ([f"{side}-{number}.data" for number in range(runs)]
                        for side in ("lua", name))
            said = re.findall(r"Total CPU time of an average run: (.*)",
                              output_of(hotlens, "diff", *old, "--vs", *new))[0]
            gain = -float(re.findall(r"([-+]?[\d.]+)%", said)[0])
            is_met = gain >= GAIN_TARGET and "faster" in said
            print_row(script.name, name, judged(f"{gain:.1f}%", is_met or name != rebuilt[0]), said)


def seconds(*commands: Command) -> tuple[float, float]:
    """The wall and CPU time of the commands, one after the other: medians of five runs."""
    walls, cpus = [], []
    for _ in range(5):
        start, cpu = time.perf_counter(), 0.0
        for number, command in enumerate(commands):
            with open(f"output-{number}", "wb") as output:
                child = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
                _, child.returncode, usage = os.wait4(child.pid, 0)
            if child.returncode:
                raise SystemExit(f"{command[0]} failed")
            cpu += usage.ru_utime + usage.ru_stime
        walls.append(time.perf_counter() - start)
        cpus.append(cpu)
    return statistics.median(walls), statistics.median(cpus)


def print_ratio(title: str, slow: tuple[float, float], fast: tuple[float, float],
                least: float, most: float) -> None:
    ratio = slow[0] / fast[0]
    print_row(title, f"{slow[0]:.3f} s", f"{fast[0]:.3f} s",
              judged(f"{ratio:.1f}x", least <= ratio <= most), f"{slow[1] / fast[1]:.1f}x")


def measure_conversion(place: Place, samples: int) -> None:
    """tests/e2e/test_feedback.py checks on such a recording that the counts are the same."""
    lines = output_of(sys.executable, "-B", ROOT / "tests/tools/branch_recording.py",
                      place.folder / "traced", str(samples))
    subprocess.run([place.build / "tests/make_recording", "branches.data"], check=True, text=True,
                   input=lines)
    export: Command = [place.build / "hotlens", "export", "-i", "branches.data", "--format"]
    profgen = seconds(
        ["perf", "script", "-i", "branches.data", "-F", "ip,brstack", "--show-mmap-events"],
        [LLVM / "llvm-profgen", "--binary=traced", "--perfscript=output-0", "-o", "theirs"])
    perf2bolt = seconds([LLVM / "perf2bolt", "traced", "-p", "branches.data", "-o", "theirs"])
    print_heading("Converter", "Time", "hotlens", f"Faster ({CONVERSION_TARGET}x)", "By CPU time")
    for title, theirs, name in ("llvm-profgen", profgen, "llvm"), ("perf2bolt", perf2bolt, "bolt"):
        print_ratio(title, theirs, seconds([*export, name]), CONVERSION_TARGET, float("inf"))


def measure_merging(place: Place, count: int) -> None:
    """The pieces are copies of one recording, and the whole has its samples as many times."""
    hotlens = place.build / "hotlens"
    run("cc", "-O2", "-g", "-fno-omit-frame-pointer", ROOT / "bench/workloads/stages.c",
        "-o", "stages")
    print_heading(f"{count} recordings", "Merged", "As one", f"Slower ({MERGING_TARGET}x)",
                  "By CPU time")
    for rounds in 50, 250:
        run(hotlens, "record", "-q", "-g", "-e", "cpu-clock:u", "-F", "20000", "-o", "piece.data",
            "./stages", str(rounds), "100", "100")
        repeat_samples(Path("piece.data"), Path("whole.data"), count)
        samples = re.findall(r"SAMPLE events: +(\d+)",
                             output_of(hotlens, "report", "--stats", "-i", "piece.data"))[0]
        pieces = [word for number in range(count)
                  for word in ("-i", shutil.copy("piece.data", f"piece-{number}.data"))]
        export: Command = [hotlens, "export", "-o", "merged.pb.gz"]
        print_ratio(f"{samples} samples each", seconds([*export, *pieces]),
                    seconds([*export, "-i", "whole.data"]), 0, MERGING_TARGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--runs", type=int, default=30, help="of each build of the program")
    parser.add_argument("--branch-samples", type=int, default=100000)
    parser.add_argument("--recordings", type=int, default=1000)
    parser.add_argument("--only", choices=["gains", "conversion", "merging"])
    args = parser.parse_args()
    build = args.build.resolve()
    with tempfile.TemporaryDirectory(dir=build) as name:
        os.environ.update(HOME=name, DEBUGINFOD_URLS="")
        os.chdir(name)
        for part, measure, size in [("gains", measure_gains, args.runs),
                                    ("conversion", measure_conversion, args.branch_samples),
                                    ("merging", measure_merging, args.recordings)]:
            if args.only in (None, part):
                measure(Place(build, Path(name)), size)
                print()


if __name__ == "__main__":
    main()
