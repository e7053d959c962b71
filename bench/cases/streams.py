"""Compressed recordings, and script where samples of many CPUs alternate."""
from __future__ import annotations

from pathlib import Path

from cases.profiles import COMPILERS, PYTHON, sampled
from cases.shapes import CPUS, FLAT, program
from model import Case, Place, Recording, run

COPIES = ["-z", "--call-graph", "dwarf", "-m", "64M"]
SECONDS = "8"
PERF_FLAT = [*FLAT, "--no-inline"]


def record_copies(place: Place, path: Path) -> None:
    run(place.build / "hotlens", "record", "-q", "-e", "cpu-clock", "-F", "20000", "-o", path,
        *COPIES, "--keep-stack-copies", *PYTHON, SECONDS)


def generate_chains(place: Place, path: Path) -> None:
    run(place.build / "make_shape", path, "stacks", "1500000", program(place), "zstd")


BY_PERF = sampled("perf-zstd.data", *COPIES, *PYTHON, SECONDS)
OWN_COPIES = Recording("own-zstd.data", record_copies)
OWN_CHAINS = Recording("stacks-zstd.data", generate_chains)

CASES = [
    Case("perf's -z with copies of stacks, flat", BY_PERF, FLAT, 2, 1, PERF_FLAT),
    Case("our -z with copies of stacks, flat", OWN_COPIES, FLAT, 5, 1, PERF_FLAT),
    Case("our -z with call chains, flat", OWN_CHAINS, FLAT, 5, 1, PERF_FLAT, newest_only=True),
    Case("script without stacks", COMPILERS, ["script"], 5, 1),
    Case("256 CPUs, script", CPUS, ["script"], 5, 1),
    Case("256 CPUs, script with instructions", CPUS, ["script", "-F", "+insn"], 5, 1),
]
