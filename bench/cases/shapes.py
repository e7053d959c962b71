"""Recordings that are large in one respect each, written by bench/make_shape.c."""
from __future__ import annotations

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from model import ROOT, Case, Place, Recording, run

TARGET = 5
MAPPED_PID = 100_000_000  # as in make_shape.c
SAMPLES_OF_INPUT = 2000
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


def huge_binary(place: Place, functions: int) -> Path:
    """Its functions have C++ names, and each calls the first."""
    path = place.folder / f"functions-{functions}.so"
    if not path.exists():
        names = [f"_ZN7library9Part{i // 50:05d}13method{i:07d}Ev" for i in range(functions)]
        text = "".join(f".type {name},@function\n{name}: call {names[0]}\nret\n.size {name},6\n"
                       for name in names)
        subprocess.run(["gcc", "-shared", "-nostdlib", "-Wl,--build-id,-z,noexecstack", "-o", path,
                        "-x", "assembler", "-"], input=text, text=True, check=True)
    return path


def shaped(shape: str, size: int, binary: Callable[[Place], Path] = program) -> Recording:
    def make(place: Place, path: Path) -> None:
        run(place.build / "make_shape", path, shape, str(size), binary(place))
    return Recording(f"{shape}-{size}.data", make)


def libraries(count: int) -> Recording:
    return shaped("libraries", count, library)


def perf_map(lines: int) -> Recording:
    return replace(shaped("perf-map", lines), needs=f"/tmp/perf-{MAPPED_PID + lines}.map")


def in_huge_binary(functions: int) -> Recording:
    recording = shaped("samples", functions // 25, lambda place: huge_binary(place, functions))
    return replace(recording, name=f"functions-{functions}.data")


def inputs(count: int) -> Recording:
    """perf reads only one recording, so it gets one that has the samples of all."""
    parts = [f"inputs/{number}.data" for number in range(count)]

    def make(place: Place, path: Path) -> None:
        shaped("samples", SAMPLES_OF_INPUT).make(place, path)
        (place.folder / "inputs").mkdir(exist_ok=True)
        for part in parts:
            shutil.copy(path, place.folder / part)
        shaped("samples", SAMPLES_OF_INPUT * count).make(place, path)
    return Recording(f"inputs-{count}.data", make, parts=parts)


ANONYMOUS = shaped("anonymous", 50_000)
PROCESSES = shaped("processes", 50_000)
LIBRARIES = libraries(10_000)
PERF_MAP = perf_map(1_000_000)
REMAPPED = shaped("remapped", 300_000)
CPUS = shaped("cpus", 256)
THREADS = shaped("threads", 10_000)
EVENTS = shaped("events", 1_000)
STACKS = shaped("stacks", 1_000_000)
DEEP_STACKS = shaped("deep-stacks", 100_000)
HUGE_BINARY = in_huge_binary(500_000)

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
    Case("1,000 inputs", inputs(1_000), REPORT, TARGET, 1),
    Case("a binary of 500,000 functions", HUGE_BINARY, REPORT, TARGET, 1),
    Case("a cold page cache", CPUS, REPORT, TARGET, 1, cold=[CPUS.name, "program"]),
    Case("a cold page cache, huge binary", HUGE_BINARY, REPORT, TARGET, 1,
         cold=[HUGE_BINARY.name, "functions-*.so"]),
]
