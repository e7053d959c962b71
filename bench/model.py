"""What a benchmark is. Each file in cases/ has a list CASES of them."""
from __future__ import annotations

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RECORDING = "<recording>"  # among the words of a case, stands for the path of its recording


@dataclass(frozen=True)
class Place:
    build: Path  # holds hotlens, and tests/ with the generators of recordings
    folder: Path  # holds the recordings; commands run in it


@dataclass(frozen=True)
class Recording:
    name: str
    make: Callable[[Place, Path], None]  # writes the recording to the path
    has_floor: bool = False  # its samples are records that bench/floor.c can visit
    needs: str = "."  # a file that `make` writes too, and that may not last
    parts: Sequence[str] = ()  # hotlens reads these, which together hold as many samples


@dataclass(frozen=True)
class Case:
    name: str
    recording: Recording | None
    words: Sequence[str]  # after the program's name; "-i PATH" is added unless they hold RECORDING
    target: float | None  # how many times faster than the faster perf
    memory_target: float | None = None  # the largest share of that perf's peak memory
    perf_words: Sequence[str] | None = None  # where perf needs others; empty if it has none
    newest_only: bool = False  # older perfs find no samples in the recording
    cpu_time: bool = False  # compare the program's own CPU time, not wall time
    screen: bytes = b""  # run on a terminal, until that shows this text
    cold: Sequence[str] = ()  # patterns of the files that leave the page cache before each run
    samply_words: Sequence[str] | None = None  # where samply does the same work


def run(*words: str | Path) -> None:
    subprocess.run([str(word) for word in words], check=True, stdout=subprocess.DEVNULL)


def output_of(*words: str | Path) -> str:
    return subprocess.check_output([str(word) for word in words], text=True)
