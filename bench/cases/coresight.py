"""report on a generated CoreSight trace of a real execution, repeated to 100M instructions."""
from __future__ import annotations

import sys
from pathlib import Path

from model import ROOT, Case, Place, Recording, run


def make(place: Place, path: Path) -> None:
    run(sys.executable, "-B", ROOT / "tests/tools/etm_recording.py", path,
        place.folder.resolve() / "traced", "100000000")


TRACE = Recording("etm.data", make)

CASES = [
    Case("CoreSight, every instruction", TRACE, ["report", "--stdio", "--itrace=i1i"], 30),
    Case("CoreSight, every 1000th", TRACE, ["report", "--stdio", "--itrace=i1000i"], 3),
]
