"""The browser, the page and the SVG on recordings with very many rows or stacks."""
from __future__ import annotations

from cases.shapes import STACKS, THREADS
from model import Case

CASES = [
    Case("10,000 threads, browser", THREADS, ["report"], 5, 1, screen=b"Samples"),
    Case("a million distinct stacks, html", STACKS, ["html", "-o", "/dev/null"], None,
         perf_words=[]),
    Case("a million distinct stacks, svg", STACKS, ["export", "--format", "svg", "-o", "/dev/null"],
         None, perf_words=[]),
]
