"""report on a generated Intel PT trace of a real execution, which is repeated."""
from __future__ import annotations

import sys

from model import ROOT, Case, Recording, run


def trace(name: str, instructions: int) -> Recording:
    return Recording(name, lambda place, path: run(
        sys.executable, "-B", ROOT / "tests/tools/pt_recording.py", path,
        place.folder.resolve() / "traced-x86", str(instructions)))


REPORT = ["report", "--stdio"]

CASES = [
    Case("Intel PT, every instruction", trace("pt-short.data", 20_000_000),
         [*REPORT, "--itrace=i1i"], 200, 1),
    Case("Intel PT, every 1000th", trace("pt.data", 100_000_000),
         [*REPORT, "--itrace=i1000i"], 12, 1),
]
