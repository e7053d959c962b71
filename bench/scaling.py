"""How hotlens's time and memory change with threads and with the size of the recording.

Of the sampled programs, a larger recording is a smaller one with its samples repeated, so it has no
more distinct stacks. The generated shapes grow in the respect that each is about.
"""
from __future__ import annotations

import argparse
import shutil
import struct
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from cases.profiles import COMPILERS, CPYTHON_DWARF, NODE, REPORT
from cases.shapes import in_huge_binary, inputs, libraries, perf_map, shaped
from model import Place, Recording
from run import (LONGEST_LIMIT, Figure, add_place_options, enter_place, make_ready, measure,
                 measure_once, own_source, print_heading, print_row, read_into_cache)

SAMPLE = 9
TWO_THREADS_TARGET = 1.6
TIME_TARGET = 11
MEMORY_TARGET = 1.5
HUGE_BYTES = 10**10
HUGE_MEGABYTES_TARGET = 1000
WORKS = [("flat report", COMPILERS), ("report with call graphs", NODE),
         ("DWARF report", CPYTHON_DWARF)]
# Each shape has its smaller size.
SHAPES: dict[str, tuple[Callable[[int], Recording], int]] = {
    "anonymous": (partial(shaped, "anonymous"), 3000),
    "processes": (partial(shaped, "processes"), 3000),
    "libraries": (libraries, 300),
    "perf-map": (perf_map, 50_000),
    "remapped": (partial(shaped, "remapped"), 30_000),
    "cpus": (partial(shaped, "cpus"), 10),
    "threads": (partial(shaped, "threads"), 300),
    "events": (partial(shaped, "events"), 5),
    "stacks": (partial(shaped, "stacks"), 4000),
    "deep-stacks": (partial(shaped, "deep-stacks"), 400),
    "inputs": (inputs, 30),
    "functions": (in_huge_binary, 20_000),
}
COMMANDS = {
    "report": REPORT,
    "script": ["script"],
    "annotate": ["annotate", "--stdio"],
    "html": ["html", "-o", "/dev/null"],
    "export": ["export", "--format", "firefox", "-o", "/dev/null"],
}
RUNS = 3
PATIENT_SECONDS = 0.5


def repeat_samples(source: Path, target: Path, times: int) -> None:
    content = memoryview(source.read_bytes())
    start, size = struct.unpack_from("QQ", content, 40)
    at, end, samples = start, start + size, bytearray()
    while at < end:
        kind, _, length = struct.unpack_from("IHH", content, at)
        if kind == SAMPLE:
            samples += content[at:at + length]
        at += length
    added = len(samples) * (times - 1)
    head, tail = bytearray(content[:start]), bytearray(content[end:])
    struct.pack_into("Q", head, 48, size + added)
    for section in range(int.from_bytes(content[72:104], "little").bit_count()):
        offset, = struct.unpack_from("Q", tail, 16 * section)
        struct.pack_into("Q", tail, 16 * section, offset + added)
    with target.open("wb") as file:
        file.writelines([head, content[start:end], *[samples] * (times - 1), tail])


def report(place: Place, path: Path, options: Sequence[str] = ()) -> Figure:
    read_into_cache(path)
    figure = measure([str(place.build / "hotlens"), *REPORT, *options, "-i", str(path)],
                     LONGEST_LIMIT, cpu_time=False)
    if not figure:
        raise SystemExit(f"hotlens failed on {path}")
    return figure


def judged(text: str, is_met: bool) -> str:
    return text if is_met else f"{text}: missed"


def print_threads(name: str, one: Figure, two: Figure) -> None:
    """By Amdahl's law, which leaves out that cores share memory bandwidth."""
    serial = min(max(2 * two.seconds - one.seconds, 0), one.seconds)
    print_row(name, f"{one.seconds:.3f} s", f"{two.seconds:.3f} s",
              f"{one.seconds / two.seconds:.2f}x", f"{serial:.3f} s",
              *(f"{one.seconds / (serial + (one.seconds - serial) / cores):.1f}x"
                for cores in (16, 64)))


def measure_tenfold(place: Place, name: str, recording: Recording, scratch: Path) -> list[str]:
    source = make_ready(recording, place)
    repeat_samples(source, scratch, 10)
    small, large = ([report(place, path, ["--jobs", jobs]) for jobs in "12"]
                    for path in (source, scratch))
    print_threads(name, *small)
    print_threads(f"{name}, ten times the samples", *large)
    # What nine more copies of the samples add is all index and scan.
    scan = (large[0].seconds - small[0].seconds) / (large[1].seconds - small[1].seconds)
    time, memory = large[1].seconds / small[1].seconds, large[1].megabytes / small[1].megabytes
    return [name, judged(f"{scan:.2f}x", scan >= TWO_THREADS_TARGET),
            judged(f"{time:.1f}x", time <= TIME_TARGET),
            judged(f"{memory:.2f}x", memory <= MEMORY_TARGET)]


def measure_huge(place: Place, scratch: Path) -> None:
    source = make_ready(NODE, place)
    if shutil.disk_usage(place.folder).free < 2 * HUGE_BYTES:
        print("No room for a 10 GB recording; not measured.")
        return
    repeat_samples(source, scratch, HUGE_BYTES // source.stat().st_size + 1)
    figure = report(place, scratch)
    print(judged(f"{scratch.stat().st_size / 1e9:.1f} GB with call graphs: {figure} "
                 f"({HUGE_MEGABYTES_TARGET} MB)", figure.megabytes <= HUGE_MEGABYTES_TARGET))


def least_seconds(command: Sequence[str]) -> float:
    """The best of a few runs, or of fewer long ones."""
    times: list[float] = []
    while len(times) < RUNS and sum(times) < PATIENT_SECONDS:
        figure = measure_once(command, LONGEST_LIMIT, cpu_time=False)
        if not figure:
            raise SystemExit(f"failed: {' '.join(command[:8])}")
        times.append(figure.seconds)
    return min(times)


def measure_shape(place: Place, shape: str) -> list[str]:
    make, size = SHAPES[shape]
    sources = [own_source(recording, ["-i", str(make_ready(recording, place))])
               for recording in (make(size), make(10 * size))]
    cells = [f"{shape}, {size:,} to {10 * size:,}"]
    for name, words in COMMANDS.items():
        if (shape, name) == ("perf-map", "annotate"):
            cells.append("no code")
            continue
        small, large = (least_seconds([str(place.build / "hotlens"), *words, *source])
                        for source in sources)
        cells.append(judged(f"{large / small:.1f}x, {large:.2f} s", large / small <= TIME_TARGET))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_place_options(parser)
    parser.add_argument("shapes", nargs="*", help="only these shapes, and no sampled program")
    args = parser.parse_args()
    place = enter_place(args)
    print_heading(f"Time at ten times the size ({TIME_TARGET}x)", *COMMANDS)
    for shape in args.shapes or SHAPES:
        print_row(*measure_shape(place, shape))
    if args.shapes:
        return
    print()
    scratch = place.folder / "repeated.data"
    try:
        print_heading("Work", "One thread", "Two", "Faster", "Serial", "16 cores", "64 cores")
        growth = [measure_tenfold(place, name, recording, scratch) for name, recording in WORKS]
        print()
        print_heading("Work", f"Scan on two threads ({TWO_THREADS_TARGET}x)",
                      f"Time for ten times the samples ({TIME_TARGET}x)",
                      f"Memory ({MEMORY_TARGET}x)")
        for row in growth:
            print_row(*row)
        print()
        measure_huge(place, scratch)
    finally:
        scratch.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
