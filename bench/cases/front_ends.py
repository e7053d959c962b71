"""Front ends on recordings with very many rows or stacks.

Those that perf cannot match should take a third of the time or memory of 0.1.0: see --against.
"""
from __future__ import annotations

from cases.profiles import NODE, REPORT
from cases.shapes import STACKS, THREADS
from model import Case

CASES = [
    Case("10,000 threads, browser", THREADS, ["report"], 5, 1, screen=b"Samples"),
    Case("a million distinct stacks, html", STACKS, ["html", "-o", "/dev/null"], None,
         perf_words=[]),
    Case("a million distinct stacks, svg", STACKS, ["export", "--format", "svg", "-o", "/dev/null"],
         None, perf_words=[]),
    Case("a million distinct stacks, annotate --explain", STACKS, ["annotate", "--explain"], None,
         perf_words=[]),
    Case("call graphs by line", NODE, [*REPORT, "-g", "fractal,0.5,callee,srcline"], None,
         perf_words=[]),
]
