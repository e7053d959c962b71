"""Recordings that are large in one respect each, written by bench/make_shape.c."""
from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path

from model import ROOT, Case, Place, Recording, run

TARGET = 5
REPORT = ["report", "--stdio"]
FLAT = [*REPORT, "--no-children", "-g", "none"]


def program(place: Place) -> Path:
    """A real binary with DWARF. It is a copy, so that a new build leaves the recordings valid."""
    path = place.folder / "program"
    if not path.exists():
        shutil.copy(place.build / "hotlens", path)
    return path


def library(place: Place) -> Path:
    path = place.folder / "plugin.so"
    if not path.exists():
        run("gcc", "-O1", "-g", "-shared", "-fPIC", "-Wl,--build-id,-z,noseparate-code", "-o", path,
            ROOT / "bench/workloads/library.c")
    return path


def shaped(shape: str, size: int, binary: Callable[[Place], Path] = program) -> Recording:
    def make(place: Place, path: Path) -> None:
        run(place.build / "make_shape", path, shape, str(size), binary(place))
    return Recording(f"{shape}-{size}.data", make)


ANONYMOUS = shaped("anonymous", 50_000)
PROCESSES = shaped("processes", 50_000)
LIBRARIES = shaped("libraries", 10_000, library)
PERF_MAP = shaped("perf-map", 1_000_000)
REMAPPED = shaped("remapped", 300_000)
CPUS = shaped("cpus", 256)
THREADS = shaped("threads", 10_000)
EVENTS = shaped("events", 1_000)
STACKS = shaped("stacks", 1_000_000)
DEEP_STACKS = shaped("deep-stacks", 100_000)

CASES = [
    Case("50,000 processes with anonymous code", ANONYMOUS, REPORT, TARGET, 1),
    Case("50,000 short processes", PROCESSES, REPORT, TARGET, 1),
    Case("10,000 libraries", LIBRARIES, REPORT, TARGET, 1),
    Case("10,000 libraries, script", LIBRARIES, ["script"], TARGET, 1),
    Case("a perf map of a million lines", PERF_MAP, REPORT, TARGET, 1),
    Case("one address mapped 300,000 times", REMAPPED, REPORT, TARGET, 1),
    Case("256 CPUs", CPUS, REPORT, TARGET, 1),
    Case("10,000 threads", THREADS, REPORT, TARGET, 1),
    Case("1,000 events", EVENTS, REPORT, TARGET, 1),
    Case("a million distinct stacks, flat", STACKS, FLAT, TARGET, 1, [*FLAT, "--no-inline"]),
    Case("deep stacks, flat", DEEP_STACKS, FLAT, TARGET, 1, [*FLAT, "--no-inline"]),
]
