"""c2c and report on a million generated memory samples, and c2c on generated Arm SPE."""
from __future__ import annotations

from pathlib import Path

from cases.spe import SPE
from model import ROOT, Case, Place, Recording, run

SHAPES = ROOT / "tests/data/x86_64/symfs/opt/shapes/shapes"


def make_accesses(place: Place, path: Path) -> None:
    run(place.build / "tests/make_accesses", path, SHAPES, "1000000")


def make_few_lines(place: Place, path: Path) -> None:
    """perf is at its fastest where it has few lines to keep apart."""
    run(place.build / "tests/make_accesses", path, SHAPES, "1080000", "4")


FEW_LINES = Recording("few-lines.data", make_few_lines, has_floor=True)
ACCESSES = Recording("accesses.data", make_accesses, has_floor=True)
C2C = ["c2c", "report", "--stdio"]

CASES = [
    Case("c2c on memory samples", ACCESSES, C2C, 15, 1 / 2),
    Case("c2c on few cache lines", FEW_LINES, C2C, 15, 1 / 2),
    Case("report on memory samples", ACCESSES, ["report", "--stdio"], 15, 1 / 2),
    Case("c2c on Arm SPE", SPE, C2C, 15, 1 / 2, newest_only=True),
]
