"""report on 100 MB of generated Arm SPE."""
from __future__ import annotations

from pathlib import Path

from model import ROOT, Case, Place, Recording, run

SHAPES = ROOT / "tests/data/arm64/symfs/opt/shapes/shapes"


def make_spe(place: Place, path: Path) -> None:
    run(place.build / "tests/make_spe", path, SHAPES, "bytes=100000000", "cpus=4")


SPE = Recording("spe-shapes.data", make_spe)

CASES = [Case("report on Arm SPE", SPE, ["report", "--stdio"], 25, 1 / 2, newest_only=True)]
