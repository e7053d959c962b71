"""Every front end finds the same figures in random recordings under random selections.

The figures are worked out here from the samples that the recording was made of.
"""
import random
import re
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest

from documents import document
from export_readers import parse_pprof, pprof_stacks, read_firefox, read_folded, read_svg
from harness import hotlens
from html_support import SECOND, blocks, make_page
from terminal import Terminal
from toy import CHAINED, NAMES, cells, sample, toy

EVENTS = ["cycles", "misses"]
HEADER = "".join(f"event name={name} type=0 config={config} fields={CHAINED}\n"
                 for config, name in enumerate(EVENTS))
COMMS = {1: "toy", 2: "two", 3: "three", 4: "two"}
FUNCTIONS = NAMES[:6]


def random_filters(chance):
    """Each has its options, its test of a sample, and whether it narrows the totals too."""
    cpus, tids = chance.sample(range(4), 3), chance.sample(list(COMMS), 3)
    comms, symbols = chance.sample(["toy", "two", "three"], 2), chance.sample(FUNCTIONS, 3)
    start, end = chance.randint(1, 4), chance.randint(7, 10)
    caller, parent = chance.sample(FUNCTIONS, 2)

    def listed(values):
        return ",".join(map(str, values))

    return [
        (["--cpu", listed(cpus)], lambda one: one.cpu in cpus, True),
        (["--time", f"{start}.0,{end}.0"], lambda one: start <= one.time / SECOND <= end, True),
        (["--tid", listed(tids)], lambda one: one.tid in tids, False),
        (["--comms", listed(comms)], lambda one: COMMS[one.tid] in comms, False),
        (["--symbols", listed(symbols)], lambda one: one.stack[0] in symbols, False),
        (["--caller", caller], lambda one: caller in one.stack[1:], False),
        (["-x", "--parent", f"^{parent}$"], lambda one: parent in one.stack, False),
    ]


@pytest.fixture(scope="module", params=range(10))
def case(request, tmp_path_factory):
    """Each of the first seeds has another of the filters, with up to three more."""
    chance, folder = random.Random(request.param), tmp_path_factory.mktemp("model")
    samples = [SimpleNamespace(stack=chance.choices(FUNCTIONS, k=chance.randint(1, 7)),
                               event=chance.randrange(2), tid=chance.choice(list(COMMS)),
                               cpu=chance.randrange(4), period=int(10**chance.uniform(1, 4)),
                               time=time)
               for time in sorted(chance.sample(range(SECOND + 1, 11 * SECOND, 2), 600))]
    records = "".join(f"comm pid=1 tid={tid} name={name}\n" for tid, name in COMMS.items())
    records += "".join(sample(*one.stack, event=one.event, tid=one.tid, cpu=one.cpu,
                              period=one.period, time=one.time) for one in samples)
    every = random_filters(chance)
    filters = [one for number, one in enumerate(every)
               if number == request.param or chance.random() < 0.3] if request.param < 9 else []
    words = [word for options, _, _ in filters for word in options]
    shown = [one for one in samples if all(passes(one) for _, passes, _ in filters)]
    is_relative = chance.random() < 0.5
    whole = shown if is_relative else [
        one for one in samples if all(passes(one) for _, passes, narrows in filters if narrows)]
    assert {one.event for one in shown} == {0, 1}
    # --symbols hides rows, and so would leave the callers of other functions in a row's children.
    has_children = "--symbols" not in words
    words += toy(folder, records, events=HEADER)
    return SimpleNamespace(
        words=words, shown=shown, whole=whole, has_children=has_children, folder=folder,
        shares=["--percentage", "relative" if is_relative else "absolute"],
        report=["report", *words, "-s", "comm,sym", "-n", "--show-total-period", "-g", "none",
                "--children" if has_children else "--no-children"])


def true_rows(case, event, error):
    """By command and function: the share with callees if shown, own share, samples and period."""
    sums = defaultdict(lambda: [0, 0, 0])
    for one in case.shown:
        if one.event != event:
            continue
        for name in set(one.stack if case.has_children else one.stack[:1]):
            row, is_own = sums[COMMS[one.tid], name], name == one.stack[0]
            row[:] = row[0] + one.period, row[1] + is_own, row[2] + is_own * one.period
    total = sum(one.period for one in case.whole if one.event == event)
    return {key: pytest.approx([100 * children / total] * case.has_children +
                               [100 * period / total, samples, period], abs=error)
            for key, (children, samples, period) in sums.items()}


def true_stacks(case, event, weight):
    stacks = Counter()
    for one in case.shown:
        if one.event == event:
            stack = (COMMS[one.tid], *reversed(one.stack))
            stacks[stack] += one.period if weight == "period" else 1
    return stacks


def read_rows(case, lines):
    """From lines of cells that end with the command, the function and any parent."""
    rows = {(comm, name): [float(figure.rstrip("%")) for figure in figures]
            for *figures, comm, name in (line[:-1] if "-x" in case.words else line
                                         for line in lines)}
    assert len(rows) == len(lines)
    return rows


def test_text(case):
    text = hotlens(*case.report, *case.shares, "--stdio", "-t", "|").stdout
    tables = text.split("# Samples:")[1:]
    assert [read_rows(case, cells("#" + table)) for table in tables] == [
        true_rows(case, event, 0.0051) for event in (0, 1)]


def test_json(case):
    members = ["children_percent"] * case.has_children + ["percent", "samples", "period"]
    tables = document(*case.report, *case.shares, validate=False)["tables"]
    assert [{(row["keys"]["comm"], row["keys"]["symbol"]["name"]):
             [row["values"][0][member] for member in members] for row in table["rows"]}
            for table in tables] == [true_rows(case, event, 1e-6) for event in (0, 1)]


def test_browser(case):
    with Terminal(*case.report, *case.shares, "--tui") as terminal:
        for event, name in enumerate(EVENTS):
            screen = terminal.press(*["Tab"] * event, see=f"of event '{name}'")
            lines = [line.replace("[.]", "").lstrip("+- ").split()
                     for line in screen.splitlines() if "[.]" in line]
            assert read_rows(case, lines) == true_rows(case, event, 0.0051)


def test_page(case):
    data = blocks(make_page(case.folder, *case.words))["samples"]
    paths = [()]
    for node, (back, frame) in list(enumerate(zip(*data["nodes"].values())))[1:]:
        paths.append((*paths[node - back],
                      data["functions"]["name"][data["frames"]["function"][frame]]))
    rows = data["rows"]
    for weight in "period", "samples":
        found, node = defaultdict(Counter), 0
        for step, event, thread, value in zip(rows["step"], rows["event"], rows["thread"],
                                              rows[weight]):
            node += step
            found[data["events"][event]["name"]][
                (data["threads"][thread]["name"], *paths[node])] += value
        assert found == {name: true_stacks(case, event, weight)
                         for event, name in enumerate(EVENTS)}


@pytest.mark.parametrize("format", ["folded", "svg", "firefox", "pprof"])
def test_export(case, format):
    path = case.folder / format
    for event, weight in enumerate(["period", "samples"]):
        more = {"pprof": [], "svg": ["--weight", weight, "--width", 100000]}.get(
            format, ["--weight", weight])
        hotlens("export", *case.words, "--format", format, "-e", EVENTS[event], "-o", path, *more)
        found = (read_folded(path) if format == "folded" else
                 read_svg(path, weight) if format == "svg" else
                 read_firefox(path) if format == "firefox" else
                 pprof_stacks(parse_pprof(path), weight == "period"))
        assert found == true_stacks(case, event, weight)


def test_diff(case):
    """The recording is compared with itself, so each side has the figures of the report."""
    options = list(case.words)
    path = options.pop(options.index("-i") + 1)
    options.remove("-i")
    options = ["--exclude-other" if word == "-x" else word for word in options]
    tables = document("diff", path, path, "-s", "comm,sym", *options, *case.shares,
                      validate=False)["tables"]
    own = SimpleNamespace(**{**vars(case), "has_children": False})
    for side in 0, 1:
        assert [{(row["keys"]["comm"], row["keys"]["symbol"]):
                 [row["sides"][side]["percent"], *row["sides"][side]["runs"][0].values()]
                 for row in table["rows"]} for table in tables] == [
            true_rows(own, event, 1e-6) for event in (0, 1)]


def test_a_fractal_share_is_of_the_caller_with_its_own_time(tmp_path):
    """f0 calls f1, which takes half of the time itself and calls f2 and f3."""
    records = sample("f1", "f0", count=4, period=10) + "".join(
        sample(leaf, "f1", "f0", count=2, period=10) for leaf in ("f2", "f3"))
    words = ["report", *toy(tmp_path, records, events=HEADER), "-s", "sym", "--symbols", "f0",
             "-g", "fractal,0.5,caller"]
    shares = [("25.00", "f2"), ("25.00", "f3")]
    assert re.findall(r"--([\d.]+)%--(f\d)", hotlens(*words, "--stdio").stdout) == shares
    [row] = document(*words)["tables"][0]["rows"]
    assert [(f"{node['fractal_percent']:.2f}", node["frames"][0]["name"])
            for node in row["call_graph"][1:]] == shares
    with Terminal(*words, "--tui") as terminal:
        terminal.press(see="f0")
        assert re.findall(r"([\d.]+)% (f[23])", terminal.press("E", see="f3")) == shares
