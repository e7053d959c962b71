"""Making HTML pages, reading their blocks, and random recordings to make them of."""
import base64
import json
import random
import re
import zlib
from collections import Counter

from harness import ROOT, hotlens, shapes
from toy import CHAINED, NAMES, sample, toy

ARM = [*shapes("arm64"), "--prefix", ROOT / "examples"]
STACKED = f"event name=cycles fields={CHAINED}\n"
SECOND = 10**9


def make_page(folder, *words, name="page.html"):
    hotlens("html", *words, "-o", folder / name)
    return folder / name


def blocks(page):
    found = re.findall(r'<script type="application/octet-stream" id="([^"]+)">([^<]*)</script>',
                       page.read_text())
    return {name: json.loads(zlib.decompress(base64.b64decode(text, validate=True)))
            for name, text in found}


def stacks(page, measure="period"):
    """The measure by event, and by the names of a stack's real functions, outermost first."""
    data = blocks(page)["samples"]
    paths = [()]
    for node, (back, frame) in list(enumerate(zip(*data["nodes"].values())))[1:]:
        paths.append((*paths[node - back],
                      data["functions"]["name"][data["frames"]["function"][frame]]))
    found, node, rows = Counter(), 0, data["rows"]
    for step, event, value in zip(rows["step"], rows["event"], rows[measure]):
        node += step
        found[data["events"][event]["name"], paths[node]] += value
    return found


def random_recording(folder, chance, count, depth=6):
    """Two events and three threads over ten seconds. Returns the options, and the samples."""
    samples = [dict(stack=chance.choices(NAMES, k=chance.randint(1, depth)),
                    event=chance.randrange(2), tid=chance.randint(1, 3),
                    period=chance.randint(1, 9999), time=time)
               for time in sorted(chance.sample(range(SECOND, 11 * SECOND), count))]
    records = "comm pid=1 tid=2 name=two\ncomm pid=1 tid=3 name=three\n" + "".join(
        sample(*one["stack"], **{name: one[name] for name in ("event", "tid", "period", "time")})
        for one in samples)
    return toy(folder, records, events=STACKED + f"event name=misses fields={CHAINED}\n"), samples


def varying_periods(folder, seed, lost="", kind=0):
    """Two recordings in which a sample weighs from 1 to a million. Returns diff's arguments.

    The kind of event is 0 for cycles and 1 for a clock, whose periods diff takes to be steady.
    """
    chance = random.Random(seed)
    for name in "old", "new":
        toy(folder, "".join(
            sample(*chance.choices(NAMES[:6], k=chance.randint(1, 4)), tid=chance.randint(1, 3),
                   period=int(10**chance.uniform(0, 6)), time=SECOND + step * 10**7)
            for step in range(400)) + lost * (name == "old"),
            events=f"event name=ticks type={kind} config=0 fields={CHAINED}\n")
        (folder / "perf.data").rename(folder / name)
    return [folder / "old", folder / "new", "--symfs", folder]
