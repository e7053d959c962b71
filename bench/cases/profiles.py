"""report, annotate and script on sampled programs, recorded by the system's perf."""
from __future__ import annotations

from pathlib import Path

from model import ROOT, Case, Place, Recording, run

WORKLOADS = ROOT / "bench/workloads"
PYTHON = ["python3-dbg", str(WORKLOADS / "interpreter.py")]


def sampled(name: str, *words: str) -> Recording:
    def make(_: Place, path: Path) -> None:
        run("perf", "record", "-q", "-e", "cpu-clock", "-F", "20000", "-o", path, *words)
    return Recording(name, make, has_floor=True)


COMPILERS = sampled("compile.data", str(WORKLOADS / "compile.sh"), "60")
CPYTHON = sampled("python.data", *PYTHON, "15")
CPYTHON_DWARF = sampled("python-dwarf.data", "--call-graph", "dwarf", "-m", "64M", *PYTHON, "2")
NODE = sampled("node.data", "-g", "node", str(WORKLOADS / "runtime.js"), "30")

REPORT = ["report", "--stdio"]
SELF = [*REPORT, "--no-children"]

CASES = [
    Case("flat report", COMPILERS, REPORT, 30, 1 / 2),
    Case("annotate one function", CPYTHON, ["annotate", "--stdio", "_PyEval_EvalFrameDefault"], 12),
    Case("annotate every function", CPYTHON, ["annotate", "--stdio"], 400),
    # perf stalls on the inlined frames of these stacks, so it is spared them.
    Case("report with call graphs", NODE, REPORT, 200, 1 / 4, [*REPORT, "--no-inline"]),
    Case("report --no-children", NODE, SELF, 35, 1 / 4, [*SELF, "--no-inline"]),
    Case("script", NODE, ["script"], 20, 1 / 4, ["script", "--no-inline"]),
    # A lower bound: with perf, a Perl script then has to fold what this prints.
    Case("folded stacks", NODE, ["export", "--format", "folded"], 30, None,
         ["script", "--no-inline"]),
    # The Firefox Profiler also imports what perf script prints.
    Case("Firefox profile", NODE, ["export", "--format", "firefox", "-o", "/dev/null"], None, None,
         ["script", "--no-inline"], samply_words=["import", "--save-only", "-o", "samply.json"]),
    Case("DWARF report", CPYTHON_DWARF, [*SELF, "--no-inline"], 30, 1 / 4),
    Case("DWARF report with inlines", CPYTHON_DWARF, SELF, 60, 1 / 4),
]
