"""Filters select the same samples in every command, alone and together."""
import json
import random
from itertools import combinations
from types import SimpleNamespace

import pytest

from harness import build, hotlens, make_recording
from html_support import make_page, stacks
from terminal import Terminal
from test_annotate import addresses
from toy import USER, counts

BASES = {"one.so": 0x10000000, "two.so": 0x20000000}
FUNCTIONS = {"one.so": ["main", "parse", "parse_word"], "two.so": ["draw", "parse_font"]}
COMMANDS = {1: "toy", 2: "toy", 3: "other", 4: "toy"}
LINE = 0x5000000
SAMPLES = 600
FIELDS = 0x101a7 | 0x8 | 0x4000 | 0x8000  # with the data's address, weight and source
SWITCHES = 1 << 26 | 1 << 18
LOAD = 0x142
FILTERS = {
    "--comms=toy": lambda s: COMMANDS[s.tid] == "toy",
    "--pid=1": lambda s: s.pid == 1,
    "--tid=2-4": lambda s: s.tid >= 2,
    "--cpu=1-3": lambda s: s.cpu >= 1,
    "--socket-filter=0": lambda s: s.cpu < 2,
    "--parallelism=2": lambda s: s.time > SAMPLES // 3,
    "--time=,0.000450": lambda s: s.time <= 450,
    f"--cacheline={LINE:#x}": lambda s: s.pid == 1 and s.addr < LINE + 64,
    "--dsos=one.so": lambda s: s.stack[0] in FUNCTIONS["one.so"],
    "--symbols=parse,draw": lambda s: s.stack[0] in ("parse", "draw"),
    "--symbol-filter=parse": lambda s: "parse" in s.stack[0],
    "--caller=draw": lambda s: "draw" in s.stack[1:],
    "--exclude-other --parent=_": lambda s: "_" in "".join(s.stack),
    "--hide-unresolved": lambda s: s.stack[0] != "?",
}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("filters"), random.Random(5)
    at = {"?": 0x30000000}
    lines = [f"event name=cpu/mem-loads/ fields={FIELDS} flags={SWITCHES}",
             "feature id=7 words=4,4", "feature id=13 words=0,0,0,0,1,0,2,1,3,1"]
    for name, functions in FUNCTIONS.items():
        (folder / "code.s").write_text("".join(
            f".globl {f}\n.type {f},@function\n{f}: nop; nop; nop; nop\n.size {f},.-{f}\n"
            for f in functions) + '.section .note.GNU-stack,"",@progbits\n')
        binary = build(folder / "code.s", folder / name, "-shared")
        at |= {f: BASES[name] + addresses(binary, f)[0] for f in functions}
        lines += [f"mmap time=1 pid={pid} start={BASES[name]} size=0x100000 path={binary}"
                  for pid in (1, 4)]
    lines += [f"comm time=1 pid={4 if tid == 4 else 1} tid={tid} name={name}"
              for tid, name in COMMANDS.items()]
    samples = []
    for time in range(1, SAMPLES + 1):
        if time in (1, SAMPLES // 3 + 1):
            lines.append(f"record type=14 time={time * 1000 - 1} tid={1 + (time > 1)}")
        tid, callers = chance.randint(1, 4), chance.choices(list(at)[1:], k=chance.randint(0, 3))
        one = SimpleNamespace(time=time, pid=4 if tid == 4 else 1, tid=tid, cpu=chance.randrange(4),
                              addr=LINE + chance.randrange(96),
                              stack=[chance.choice(list(at)), *callers])
        chain = [USER, at[one.stack[0]], *(at[name] + 2 for name in callers)]
        lines.append(f"sample time={time * 1000} pid={one.pid} tid={tid} cpu={one.cpu} period=1 "
                     f"ip={chain[1]} addr={one.addr} weight=1 data_src={LOAD} "
                     f"chain={','.join(map(str, chain))}")
        samples.append(one)
    return make_recording(folder / "perf.data", "\n".join(lines) + "\n"), samples


def document(*words):
    return json.loads(hotlens(*words, "--json").stdout)


def annotated(path, *words):
    return sum(function["events"][0]["samples"]
               for function in document("annotate", "-i", path, *words)["functions"])


COUNTERS = {
    "report": lambda path, *words: counts("-i", path, "--no-children", *words, keys="tid").total(),
    "script": lambda path, *words: hotlens(
        "script", "-i", path, "-F", "tid", *words).stdout.count("\n"),
    "mem -D": lambda path, *words: hotlens(
        "mem", "report", "-D", "-i", path, *words).stdout.count("\n") - 1,
    "mem": lambda path, *words: counts("-i", path, "--mem-mode", *words, keys="tid").total(),
    "c2c": lambda path, *words: document("c2c", "report", "-i", path, *words)["totals"]["samples"],
    "diff": lambda path, *words: document(
        "diff", path, path, *words)["tables"][0]["total"]["sides"][1]["runs"][0]["samples"],
    "export": lambda path, *words: sum(int(line.split()[-1]) for line in hotlens(
        "export", "--format=folded", "-i", path, *words).stdout.splitlines()),
    "html": lambda path, *words: stacks(make_page(path.parent, "-i", path, *words)).total(),
    "annotate": annotated,
    "annotate --memory": lambda path, *words: annotated(path, "--memory", *words),
}


def check(recording, command, chosen):
    path, samples = recording
    expected = [one for one in samples if all(FILTERS[name](one) for name in chosen)
                and (one.stack[0] != "?" or "annotate" not in command)]
    assert 0 < len(expected) < SAMPLES
    assert COUNTERS[command](path, *" ".join(chosen).split()) == len(expected), chosen


@pytest.mark.parametrize("command", COUNTERS)
def test_each_filter_combines_with_another(recording, command):
    names = random.Random(command).sample(list(FILTERS), len(FILTERS))
    for pair in zip(names[::2], names[1::2]):
        check(recording, command, pair)


@pytest.mark.slow
@pytest.mark.parametrize("command", COUNTERS)
def test_every_pair_of_filters_combines(recording, command):
    for pair in combinations(FILTERS, 2):
        check(recording, command, pair)


def test_one_function_is_narrowed_like_all(recording):
    path, samples = recording
    for name, passes in FILTERS.items():
        assert annotated(path, "parse", *name.split()) == sum(
            passes(one) and one.stack[0] == "parse" for one in samples), name


def test_the_browser_takes_filters_and_zooms_to_an_annotation(recording):
    path, samples = recording
    chosen = ["--socket-filter=0", "--parallelism=2", "--exclude-other --parent=_",
              "--caller=draw", "--symbols=parse,draw"]
    shown = [one for one in samples if all(FILTERS[name](one) for name in chosen)]
    command = max(COMMANDS.values(), key=lambda name: sum(COMMANDS[s.tid] == name for s in shown))
    shown = [one for one in shown if COMMANDS[one.tid] == command]
    with Terminal("report", "-i", path, "--no-children", "-s", "comm,sym",
                  *" ".join(chosen).split(), size=(200, 30)) as terminal:
        terminal.press(see="only under draw")
        terminal.press("t", see=f"only command {command}")
        screen = terminal.press("a", see=f"Counting only command {command}, only socket 0")
        count = sum(one.stack[0] == screen.split()[0] for one in shown)
        assert count and f"Samples: {count} of" in screen
        terminal.press("M", see=f"{count} loads")


COMMAND_WORDS = ["report", "annotate", "script", "mem report -D", "c2c report", "export"]


@pytest.mark.parametrize("command", COMMAND_WORDS)
def test_a_missing_fact_comes_with_advice(tmp_path, command):
    path = make_recording(tmp_path / "data", f"event fields={FIELDS & ~0xa0}\n"
                                             f"sample ip=1 addr=8 weight=1 data_src={LOAD}\n")
    form = ["--format=folded"] * (command == "export")
    for option, advice in (("--caller=main", "-g"), ("--socket-filter=0", "--sample-cpu"),
                           ("--parallelism=2", "--switch-events")):
        said = hotlens(*command.split(), *form, "-i", path, option, status=1).stderr
        assert f"record with {advice}" in said


@pytest.mark.parametrize("command", COMMAND_WORDS)
def test_losses_are_reported(tmp_path, command):
    path = make_recording(tmp_path / "data", f"event fields={FIELDS}\nrecord type=2 words=100,7\n"
                                             f"sample ip=1 addr=8 weight=1 data_src={LOAD}\n")
    form = ["--format=folded"] * (command == "export")
    assert "were lost" in hotlens(*command.split(), *form, "-i", path, status=None).stderr
