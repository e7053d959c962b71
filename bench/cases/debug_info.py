"""A few samples in a program with as much compressed DWARF as a distribution's large C++ daemon."""
from __future__ import annotations

from pathlib import Path

from model import Case, Place, Recording, run

UNITS = 1000
UNIT = """#include <future>
#include <map>
#include <regex>
__attribute__((used)) static int size() { std::map<int, std::string> map; return map.size(); }
"""
MAIN = """static inline unsigned step(unsigned x) { return x * 31 + x / 7; }
int main(void) { volatile unsigned x = 1; for (int i = 0; i < 30000000; i++) x = step(x); }
"""


def make(place: Place, path: Path) -> None:
    """The sampled unit is the last, so nothing is gained by stopping early."""
    folder = place.folder / "compressed"
    folder.mkdir(exist_ok=True)
    (folder / "unit.cc").write_text(UNIT)
    (folder / "main.c").write_text(MAIN)
    run("g++", "-g", "-fno-eliminate-unused-debug-types", "-c", folder / "unit.cc",
        "-o", folder / "unit.o")
    run("gcc", "-g", "-O1", "-c", folder / "main.c", "-o", folder / "main.o")
    run("g++", *[folder / "unit.o"] * UNITS, folder / "main.o",
        "-Wl,--compress-debug-sections=zlib", "-o", folder / "program")
    run("perf", "record", "-q", "-N", "-g", "-e", "cpu-clock:u", "-F", "1000", "-o", path,
        folder / "program")


# perf 6.1 shows no inlined calls here. The newest has its memory in addr2line, uncounted.
CASES = [Case("compressed DWARF", Recording("compressed.data", make), ["report", "--stdio"], 5,
              newest_only=True)]
