"""Recordings of a made-up process whose functions are named by a JIT map, and reading reports."""
from collections import Counter

from harness import hotlens, make_recording

USER = 2**64 - 512
BASE = 0x10000
TIMED = 0x10187  # identifier, ip, tid, time, cpu and period
CHAINED = TIMED | 0x20
NAMES = [f"f{number}" for number in range(12)]
PROCESS = f"comm pid=1 name=toy\nmmap pid=1 start={BASE} size=0x10000 path=//anon\n"


def address(name, offset=8):
    return BASE + NAMES.index(name) * 0x100 + offset


def sample(*stack, **fields):
    """A sample's line; the stack is of function names, innermost first."""
    chain = ",".join(map(str, [USER, *map(address, stack)]))
    more = " ".join(f"{name}={value}" for name, value in fields.items())
    return f"sample ip={address(stack[0])} chain={chain} {more}\n"


def toy(folder, records, *form, events=f"event fields={TIMED}\n"):
    """Writes the recording and returns the options that read it."""
    (folder / "tmp").mkdir(exist_ok=True)
    (folder / "tmp/perf-1.map").write_text("".join(f"{address(n, 0):x} 100 {n}\n" for n in NAMES))
    path = make_recording(folder / "perf.data", events + PROCESS + records, *form)
    return ["-i", path, "--symfs", folder]


def cells(text):
    """The rows of a report printed with -t '|'."""
    return [[cell.strip().removeprefix("[.] ") for cell in line.split("|")]
            for line in text.splitlines() if line and not line.startswith("#")]


def counts(*words, keys, measure="sample", **options):
    """The measure by row, whose keys are joined with spaces."""
    text = hotlens("report", "--stdio", "-t", "|", "-g", "none", "-F", f"{measure},{keys}",
                   *words, **options).stdout
    found = Counter()
    for row in cells(text):
        found[" ".join(row[1:])] += int(row[0])
    return +found
