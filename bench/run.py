"""Times hotlens beside the system's perf and, if $NEWEST_PERF names one, the newest; also
beside bench/floor.c and, if it is on PATH, samply.

Recordings are made once and kept in the folder. The page cache is warm, output goes to /dev/null,
and hotlens keeps nothing between runs. A perf that meets the time limit gives a lower bound.
"""
from __future__ import annotations

import argparse
import importlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from model import RECORDING, ROOT, Case, Place, Recording
from screens import Terminal

ENOUGH_SECONDS = 2
MOST_RUNS = 9
SHORTEST_LIMIT = 10
LONGEST_LIMIT = 600
KILLED = 128 + 9
CLEARLY_SLOWER = 1.1
SLOWEST_CHANGE = 1.05


@dataclass(frozen=True)
class Figure:
    seconds: float
    megabytes: float
    stopped: bool

    def __str__(self) -> str:
        return f"{'>' if self.stopped else ''}{self.seconds:.3f} s, {self.megabytes:.0f} MB"


def measure_screen(command: Sequence[str], limit: float, text: bytes) -> Figure | None:
    terminal = Terminal(command)
    try:
        return Figure(terminal.wait_for(text, limit)[0], terminal.peak_megabytes(), False)
    except TimeoutError:
        return Figure(limit, terminal.peak_megabytes(), True)
    except OSError:  # the program ended
        return None
    finally:
        terminal.close()


def measure_once(command: Sequence[str], limit: float, cpu_time: bool,
                 screen: bytes = b"") -> Figure | None:
    """None if the command fails."""
    if screen:
        return measure_screen(command, limit, screen)
    with tempfile.NamedTemporaryFile("r") as usage:
        # Measured from here, peak memory would start at this interpreter's own.
        wrapper = ["time", "-q", "-f", "%M %U %S", "-o", usage.name,
                   "timeout", "--foreground", "-s", "KILL", str(limit)]
        start = time.perf_counter()
        status = subprocess.run([*wrapper, *command], stdin=subprocess.DEVNULL,
                                stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode
        seconds = time.perf_counter() - start
        kilobytes, user, system = map(float, usage.read().split())
    stopped = status == KILLED and seconds >= limit
    if status and not stopped:
        return None
    return Figure(user + system if cpu_time else seconds, kilobytes / 1024, stopped)


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def make_cold(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        for path in Path().glob(pattern):
            drop_from_cache(path)


def measure(command: Sequence[str], limit: float, cpu_time: bool,
            screen: bytes = b"", cold: Sequence[str] = ()) -> Figure | None:
    """The median of as many runs as fit in a few seconds."""
    figures: list[Figure] = []
    start = time.perf_counter()
    while len(figures) < MOST_RUNS and time.perf_counter() - start < ENOUGH_SECONDS:
        make_cold(cold)
        figure = measure_once(command, limit, cpu_time, screen)
        if figure is None:
            return None
        figures.append(figure)
    return Figure(statistics.median(figure.seconds for figure in figures),
                  max(figure.megabytes for figure in figures), figures[0].stopped)


def make_ready(recording: Recording, place: Place) -> Path:
    path = place.folder / recording.name
    if not path.exists() or not (place.folder / recording.needs).exists():
        partial = path.with_suffix(".partial")
        recording.make(place, partial)
        partial.rename(path)
    return path


def read_into_cache(path: Path) -> None:
    """Afresh, since what it costs to map a file depends on how its pages came to be cached."""
    drop_from_cache(path)
    subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)


def prepare(case: Case, place: Place) -> list[str]:
    """Makes the recording if there is none, reads it into the page cache and returns its option."""
    if not case.recording:
        return []
    path = make_ready(case.recording, place)
    read_into_cache(path)
    return ["-i", str(path)]


def command_of(program: str | Path, words: Sequence[str], source: Sequence[str]) -> tuple[str, ...]:
    if RECORDING in words:
        return (str(program), *(source[1] if word == RECORDING else word for word in words))
    return (str(program), *words, *source)


def own_source(recording: Recording | None, source: Sequence[str]) -> Sequence[str]:
    parts = recording.parts if recording else ()
    return [word for part in parts for word in ("-i", part)] or source


class Perfs:
    """Several cases compare with the same work of perf's, which is timed once."""

    def __init__(self) -> None:
        self.programs = ["perf", *filter(None, [os.environ.get("NEWEST_PERF")])]
        self.known: dict[tuple[tuple[str, ...], bool, bool], Figure | None] = {}

    def measure(self, perf: str, case: Case, source: Sequence[str], limit: float) -> Figure | None:
        words = case.words if case.perf_words is None else case.perf_words
        if not words or (case.newest_only and perf == "perf"):
            return None
        key = command_of(perf, words, source), case.cpu_time, bool(case.cold)
        figure = self.known.get(key)
        if key not in self.known or (figure and figure.stopped and figure.seconds < limit):
            self.known[key] = measure(key[0], limit, case.cpu_time, case.screen, case.cold)
        return self.known[key]

    def measure_all(self, case: Case, source: Sequence[str], limit: float) -> list[Figure | None]:
        """Only the faster one counts, so each is stopped once it is clearly the slower."""
        figures: list[Figure | None] = []
        for perf in self.programs:
            figures.append(figure := self.measure(perf, case, source, limit))
            if figure and not case.cpu_time:
                limit = min(limit, max(CLEARLY_SLOWER * figure.seconds, 1))
        return figures


def others(case: Case, place: Place, source: Sequence[str]) -> list[str]:
    """The floor's time and samply's figure, where they apply."""
    floor = samply = None
    if case.recording and case.recording.has_floor:
        floor = measure([str(place.build / "floor"), source[1]], LONGEST_LIMIT, False)
    if case.samply_words and shutil.which("samply"):
        samply = measure(["samply", *case.samply_words, source[1]], LONGEST_LIMIT, False)
    return [f"{floor.seconds:.3f} s" if floor else "", str(samply or "")]


def verdict(case: Case, ours: Figure | None, theirs: Sequence[Figure | None]) -> list[str]:
    working = [figure for figure in theirs if figure]
    if not ours or not working:
        return ["", "", "not measured"]
    best = min(working, key=lambda figure: figure.seconds)
    speed, memory = best.seconds / max(ours.seconds, 1e-3), ours.megabytes / best.megabytes
    if not case.target:
        return [f"{speed:.1f}x", f"{memory:.2f}", ""]
    misses = ["speed"] * (speed < case.target) + ["memory"] * (memory > (case.memory_target or 1e9))
    return [f"{'>' if best.stopped else ''}{speed:.1f}x ({case.target:g}x)",
            f"{memory:.2f}" + (f" ({case.memory_target:g})" if case.memory_target else ""),
            "missed: " + ", ".join(misses) if misses else "met"]


def all_cases() -> Iterator[Case]:
    for path in sorted((ROOT / "bench/cases").glob("*.py")):
        yield from importlib.import_module(f"cases.{path.stem}").CASES


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def add_place_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--folder", type=Path, help="for the recordings (default: BUILD/bench)")


def enter_place(args: argparse.Namespace) -> Place:
    place = Place(args.build.resolve(), (args.folder or args.build / "bench").resolve())
    place.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(place.folder)
    # The build-id cache lives beside the recordings, and no configuration or server takes part.
    os.environ.update(HOME=str(place.folder), DEBUGINFOD_URLS="")
    return place


def compare_builds(cases: Sequence[Case], place: Place, old: Path) -> None:
    """The builds take turns, so that the machine's drift meets both. The best runs count."""
    print_heading("Work", "hotlens", "Older build", f"Time ({SLOWEST_CHANGE:g}x)", "Target")
    for case in cases:
        source = own_source(case.recording, prepare(case, place))
        runs: list[list[Figure]] = [[], []]
        start = time.perf_counter()
        while len(runs[0]) < 3 or time.perf_counter() - start < ENOUGH_SECONDS:
            for figures, program in zip(runs, (place.build / "hotlens", old)):
                make_cold(case.cold)
                figure = measure_once(command_of(program, case.words, source), LONGEST_LIMIT, False,
                                      case.screen)
                if figure is None:
                    raise SystemExit(f"{program} fails on '{case.name}'")
                figures.append(figure)
        ours, theirs = (min(figures, key=lambda figure: figure.seconds) for figures in runs)
        ratio = ours.seconds / theirs.seconds
        print_row(case.name, str(ours), str(theirs), f"{ratio:.2f}x",
                  "met" if ratio <= SLOWEST_CHANGE else "missed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="only cases whose names hold one of these texts")
    add_place_options(parser)
    parser.add_argument("--patience", type=float, default=3,
                        help="stop perf once it has taken this many times what the target needs")
    parser.add_argument("--against", type=lambda path: Path(path).resolve(), metavar="HOTLENS",
                        help="time another build of hotlens in place of perf")
    args = parser.parse_args()
    place = enter_place(args)
    cases = [case for case in all_cases()
             if not args.only or any(text in case.name for text in args.only)]
    if args.against:
        compare_builds(cases, place, args.against)
        return
    perfs = Perfs()
    versions = [subprocess.check_output([perf, "--version"], text=True).replace("version ", "")
                for perf in perfs.programs]
    print_heading("Work", "hotlens", *map(str.strip, versions), "Faster (target)",
                  "Memory (target)", "Targets", "Floor", "samply")
    for case in cases:
        source = prepare(case, place)
        own = command_of(place.build / "hotlens", case.words, own_source(case.recording, source))
        ours = measure(own, LONGEST_LIMIT, case.cpu_time, case.screen, case.cold)
        beside = others(case, place, source)
        needed = case.target * ours.seconds if ours and case.target else 0
        limit = min(max(args.patience * needed, SHORTEST_LIMIT), LONGEST_LIMIT)
        theirs = perfs.measure_all(case, source, limit)
        print_row(case.name, *(str(figure or "no result") for figure in (ours, *theirs)),
                  *verdict(case, ours, theirs), *beside)


if __name__ == "__main__":
    main()
