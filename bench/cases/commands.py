"""The commands and interfaces that no other file times.

Where perf lacks one, it does the nearest work that it can, and so the ratio has no target.
"""
from __future__ import annotations

from cases.memory import ACCESSES, C2C
from cases.profiles import COMPILERS, CPYTHON, NODE, REPORT
from model import RECORDING, Case

TARGET = 5
HOTTEST = "_PyEval_EvalFrameDefault"
ANNOTATE = ["annotate", "--stdio", HOTTEST]
SCRIPT = ["script", "--no-inline"]
TITLE = b"Samples"


def exported(name: str) -> list[str]:
    return ["export", "--format", name, "-o", "/dev/null"]


CASES = [
    Case("report, browser", COMPILERS, ["report"], TARGET, screen=TITLE),
    Case("report, JSON", COMPILERS, ["report", "--json"], TARGET, perf_words=REPORT),
    Case("annotate, browser", CPYTHON, ["annotate", HOTTEST], TARGET, screen=TITLE),
    Case("annotate, JSON", CPYTHON, ["annotate", "--json", HOTTEST], None, perf_words=ANNOTATE),
    Case("annotate --explain", CPYTHON, ["annotate", "--explain", HOTTEST], None,
         perf_words=ANNOTATE),
    Case("why", CPYTHON, ["why"], None, perf_words=ANNOTATE),
    Case("why, JSON", CPYTHON, ["why", "--json"], None, perf_words=ANNOTATE),
    Case("diff", COMPILERS, ["diff", RECORDING, RECORDING], TARGET),
    Case("diff, JSON", COMPILERS, ["diff", "--json", RECORDING, RECORDING], TARGET,
         perf_words=["diff", RECORDING, RECORDING]),
    Case("html", NODE, ["html", "-o", "/dev/null"], None, perf_words=SCRIPT),
    *(Case(f"export, {name}", NODE, exported(name), None, perf_words=SCRIPT)
      for name in ("svg", "pprof")),
    *(Case(f"export, {name}", CPYTHON, exported(name), None, perf_words=["script"])
      for name in ("llvm", "bolt", "order")),
    Case("mem report", ACCESSES, ["mem", "report", "--stdio"], TARGET),
    Case("c2c report, browser", ACCESSES, ["c2c", "report"], TARGET, screen=b"Shared Data Cache"),
    Case("c2c report, JSON", ACCESSES, ["c2c", "report", "--json"], TARGET, perf_words=C2C),
    Case("bundle", CPYTHON, ["bundle", "-o", "/dev/null"], None, perf_words=[]),
    Case("buildid-list -H", COMPILERS, ["buildid-list", "-H"], TARGET),
    # These read next to nothing, so they time little but a program's start.
    Case("buildid-list", COMPILERS, ["buildid-list"], None),
    Case("evlist", COMPILERS, ["evlist"], None),
    Case("report --header-only", COMPILERS, ["report", "--header-only"], None),
    Case("buildid-cache -l", None, ["buildid-cache", "-l"], None),
    Case("stat true", None, ["stat", "true"], None),
    Case("top, browser", None, ["top", "-e", "cpu-clock"], None, screen=TITLE),
    Case("list", None, ["list"], None),
    Case("doctor", None, ["doctor"], None, perf_words=[]),
]
