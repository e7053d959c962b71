"""report on a generated Intel PT trace of a real execution, repeated to 100M instructions."""
from __future__ import annotations

import sys

from model import ROOT, Case, Recording, run

TRACE = Recording("pt.data", lambda place, path: run(
    sys.executable, "-B", ROOT / "tests/tools/pt_recording.py", path,
    place.folder.resolve() / "traced-x86", "100000000"))

CASES = [
    Case("Intel PT, every instruction", TRACE, ["report", "--stdio", "--itrace=i1i"], 30),
    Case("Intel PT, every 1000th", TRACE, ["report", "--stdio", "--itrace=i1000i"], 3),
]
