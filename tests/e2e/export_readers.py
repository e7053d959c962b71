"""Reads each exported format back, as {(thread, outermost, ..., innermost): weight}."""
import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from harness import ROOT, need, run

SVG = "{http://www.w3.org/2000/svg}"


def unescape(name):
    """The bytes of a name in which \\xNN stands for one."""
    return re.sub(rb"\\x([0-9a-f]{2})", lambda found: bytes([int(found[1], 16)]), name.encode())


def read_folded(path):
    """As flamegraph.pl does, which takes two numbers at the end for a comparison."""
    stacks = Counter()
    for line in path.read_bytes().decode().split("\n")[:-1]:
        assert not re.search(r"\s[\d.]+\s+\d+$|^[#\s]", line)
        names, weight = line.rsplit(" ", 1)
        assert tuple(names.split(";")) not in stacks
        stacks[tuple(names.split(";"))] = int(weight)
    return stacks


def svg_boxes(path):
    boxes = []
    for group in ElementTree.parse(path).getroot().iter(SVG + "g"):
        name, figures, *_ = group.find(SVG + "title").text.split("\n")
        samples, period = re.fullmatch(r"[\d.]+%, (\d+) samples?, period (\d+)", figures).groups()
        boxes.append(
            SimpleNamespace(
                name=name, samples=int(samples), period=int(period),
                label=group.findtext(SVG + "text"),
                **{key: float(group.find(SVG + "rect").get(key))
                   for key in ("x", "y", "width")}))
    return boxes


def read_svg(path, weight="period"):
    """By where the boxes lie: what no box above covers is a stack's own weight."""
    boxes = sorted(svg_boxes(path), key=lambda box: -box.y)
    stacks = Counter()
    for box in boxes:
        value = getattr(box, weight)
        assert not value or box.width == pytest.approx(
            boxes[0].width * value / getattr(boxes[0], weight), abs=0.001)
        box.stack = ()
        if box is not boxes[0]:
            below, = (other for other in boxes if other.y == box.y +
                      16 and other.x < box.x + box.width / 2 < other.x + other.width)
            box.stack = (*below.stack, box.name)
            stacks[below.stack] -= value
        stacks[box.stack] += value
    return Counter({stack: value for stack, value in stacks.items() if value})


def pprof(*words, **options):
    return run(need("go"), "tool", "pprof", *words, env={"TZ": "UTC"}, **options).stdout


def parse_pprof(path, symbolize="none"):
    """From what pprof prints, after it has checked the profile."""
    head, samples, locations, mappings = re.split(r"^(?:Samples:|Locations|Mappings)\n",
                                                  pprof("-raw", f"-symbolize={symbolize}", path),
                                                  flags=re.M)
    profile = SimpleNamespace(head=head, types=samples.split("\n")[0].split(), samples=[],
                              locations={}, mappings={})
    for line in mappings.splitlines():
        id, start, limit, offset, file, build_id, flags = re.fullmatch(
            r"(\d+): (\w+)/(\w+)/(\w+) (.*) (\w*) (\S*)", line).groups()
        profile.mappings[id] = SimpleNamespace(start=int(start, 16), limit=int(limit, 16),
                                               file=file, offset=int(offset, 16), build_id=build_id,
                                               flags=flags)
    for line in locations.splitlines():
        if found := re.match(r" *(\d+): (0x\w+) (?:M=(\d+) )?", line):
            location = profile.locations[found[1]] = SimpleNamespace(
                address=int(found[2], 16), mapping=profile.mappings.get(found[3]), lines=[])
        if rest := line[found.end() if found else 13:]:
            name, file, number = re.match(r"(.*) (\S*?):(\d+)(?::\d+)? s=\d+", rest).groups()
            location.lines.append((name, file, int(number)))
    for line in samples.splitlines()[1:]:
        if found := re.fullmatch(r"([\d ]+): ([\d ]*)", line):
            profile.samples.append(
                SimpleNamespace(values=[int(value) for value in found[1].split()], labels="",
                                locations=[profile.locations[id] for id in found[2].split()]))
        else:
            profile.samples[-1].labels = line.strip()
    return profile


def pprof_stacks(profile, column):
    stacks = Counter()
    for sample in profile.samples:
        names = [line[0] for at in sample.locations for line in at.lines or [("[unknown]", )]]
        stacks[(sample.labels.removeprefix("comm:[")[:-1],
                *reversed(names))] += sample.values[column]
    return +stacks


def read_firefox(path):
    profile = json.loads(path.read_bytes().decode())
    shared = SimpleNamespace(**profile["shared"])
    for table in [*vars(shared).values(), *(thread["samples"] for thread in profile["threads"])]:
        if isinstance(table, dict):
            assert {len(cells)
                    for cells in table.values() if isinstance(cells, list)} == {table["length"]}

    def names(stack):
        if stack is None:
            return ()
        function = shared.frameTable["func"][shared.stackTable["frame"][stack]]
        assert shared.stackTable["prefix"][stack] is None or shared.stackTable["prefix"][
            stack] < stack
        name = shared.stringArray[shared.funcTable["name"][function]]
        return (*names(shared.stackTable["prefix"][stack]), name)

    assert len({thread["tid"] for thread in profile["threads"]}) == len(profile["threads"])
    stacks = Counter()
    for thread in profile["threads"]:
        samples = thread["samples"]
        assert samples["time"] == sorted(samples["time"])
        for stack, weight in zip(samples["stack"], samples["weight"]):
            stacks[(thread["name"], *names(stack))] += weight
    return stacks


@contextlib.contextmanager
def firefox_profiler(path):
    """Loads a file into the Firefox Profiler's own code, and gives a function that questions it."""
    program = ROOT / "node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js"
    if not program.exists():
        pytest.skip("the Firefox Profiler is not installed; 'npm install' fetches it")
    with tempfile.TemporaryDirectory() as folder:
        env = {"PROFILER_CLI_SESSION_DIR": folder, "PROFILER_CLI_NO_SYMBOLICATE": "1"}

        def call(*words, status=0):
            return run(need("node"), program, *words, "--session", "test", status=status, env=env)

        # Its `load` gives the server only half a second to start, and a question that comes
        # before the start has ended can delete the server's socket.
        with subprocess.Popen([need("node"), program, "--daemon", path, "--session", "test"],
                              stdout=subprocess.DEVNULL, env={**os.environ, **env}) as server:
            try:
                log, deadline = Path(folder, "test.log"), time.monotonic() + 120
                while not (log.exists() and "Daemon ready" in log.read_text()):
                    assert server.poll() is None and time.monotonic() < deadline
                    time.sleep(0.02)
                while (loading := call("status", status=None)).returncode:
                    assert "still loading" in loading.stderr and time.monotonic() < deadline
                yield lambda *words: json.loads(call(*words, "--json").stdout)
            finally:
                server.kill()
