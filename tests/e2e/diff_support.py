"""Recordings of known cost for the tests of diff, and reading its JSON."""
import re

import documents
from harness import make_recording, run
from toy import BASE, TIMED

CLOCK = f"event name=cpu-clock type=1 config=0 fields={TIMED}\n"
PERIOD = 250000


def made_up(path, counts, period=PERIOD, events=CLOCK, more="", pid=1):
    """A recording with so many samples for each name. Its JIT map is in the folder's tmp/."""
    (path.parent / "tmp").mkdir(exist_ok=True)
    table = path.parent / f"tmp/perf-{pid}.map"
    names = [line.split(" ", 2)[2] for line in table.read_text().splitlines()] \
        if table.exists() else []
    names += [name for name in counts if name not in names]
    table.write_text("".join(f"{BASE + 256 * i:x} 100 {name}\n" for i, name in enumerate(names)))
    script = (f"{events}comm pid={pid} name=toy\n"
              f"mmap pid={pid} start={BASE} size=0x100000 path=//anon\n")
    for name, count in counts.items():
        if count:
            script += (f"sample pid={pid} ip={BASE + 256 * names.index(name)} period={period} "
                       f"count={count}\n")
    return make_recording(path, script + more)


def symbols(binary):
    """The address of each function. Static ones of one name are in the order of the link."""
    found = {}
    for line in run("nm", "-n", "--defined-only", binary).stdout.splitlines():
        found.setdefault(line.split()[2], []).append(int(line.split()[0], 16))
    return found


def sampled(path, *programs, events=CLOCK, more=""):
    """A recording from pairs of a position-independent binary and its counts.

    Those are by address, or by a pattern that the name of one symbol matches.
    """
    script = events + "comm pid=1 name=toy\n"
    for number, (binary, counts) in enumerate(programs, 1):
        headers = run("readelf", "-lnW", binary).stdout
        build_id = re.search(r"Build ID: (\w+)", headers)[1]
        offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E ", headers).groups()
        script += (f"mmap pid=1 start={(number << 24) + int(address, 16)} offset={offset} "
                   f"size=0x100000 path={binary} build_id={build_id}\n")
        table = symbols(binary)
        for place, count in counts.items():
            if isinstance(place, str):
                [[place]] = [at for name, at in table.items() if re.fullmatch(place, name)]
            script += f"sample ip={(number << 24) + place} period={PERIOD} count={count}\n"
    return make_recording(path, script + more)


def document(*words, **options):
    return documents.document("diff", *words, **options)


def rows(*words, key="symbol", **options):
    """The rows of the first table, by one key."""
    table = document(*words, **options)["tables"][0]["rows"]
    found = {row["keys"][key]: row for row in table}
    assert len(found) == len(table)
    return found


def samples(*words, **options):
    """By row, the samples of each side."""
    return {name: [sum(one["samples"] for one in side["runs"]) for side in row["sides"]]
            for name, row in rows(*words, **options).items()}
