"""CoreSight: against what qemu executed, against real perf and real hardware, and with damage."""
import dataclasses
import json
import random
import re
import struct
import sys
from collections import Counter

import pytest

from harness import HOTLENS, ROOT, corpus, hotlens, need, newest_perf, run, shapes, tool

sys.path.insert(0, str(ROOT / "tests/tools"))
from arm_execution import disassemble, execute  # noqa: E402
from etm_encoder import SYNC, Features  # noqa: E402
from etm_recording import OVERWRITE, PID, TRUNCATED, Setup, write_recording  # noqa: E402

TIMED = Features(context=True, timestamps=True)
ETE = dataclasses.replace(TIMED, ete=True)
SETUPS = {
    "per thread": Setup(),
    "oldest metadata": Setup(version=0),
    "snapshot": Setup(flags=OVERWRITE),
    "return stack": Setup(Features(return_stack=True, sync_period=100, interrupt_odds=0.02)),
    "speculation": Setup(Features(speculation=8, sync_period=300)),
    "shared sink": Setup(TIMED, per_cpu=True, threads=2, version=2),
    "raw": Setup(ETE, per_cpu=True, raw=True, threads=2, version=2),
    "source addresses": Setup(dataclasses.replace(ETE, source_addresses=True), per_cpu=True,
                              raw=True, version=2),
}
ONE_TURN = 10 ** 6


@pytest.fixture(scope="module")
def executions(tmp_path_factory):
    for program in "clang-19", "qemu-aarch64", "qemu-arm", "objdump":
        need(program)
    folder = tmp_path_factory.mktemp("traced")
    return {arch: execute(folder / arch, arch) for arch in ("aarch64", "arm")}


@pytest.fixture
def execution(executions):
    return executions["aarch64"]


@pytest.fixture
def trace(execution, tmp_path):
    return lambda setup=Setup(): write_recording(tmp_path / "etm.data", execution, setup)


def assert_periods_run_across_cuts(path):
    """Skipping forbids cuts, and makes each sample as it runs."""
    report = ["report", "-i", path, "--stdio", "-n", "--show-total-period", "-s", "sym,srcline"]
    for letters in "i997i", "i3i":
        whole = hotlens(*report, f"--itrace={letters}s0").stdout
        assert whole.count("[.]") > 10
        for jobs in 1, 3:
            assert hotlens(*report, f"--itrace={letters}", "--jobs", jobs).stdout == whole


def exact(*words):
    """Executions, taken counts and edges, and the messages."""
    done = run(tool("list_exact"), *words)
    executed, taken, edges = Counter(), Counter(), Counter()
    for place, *counts in map(str.split, done.stdout.splitlines()):
        if ">" in place:
            edges[place] = int(counts[0])
        else:
            executed[place], taken[place] = map(int, counts)
    return executed, +taken, edges, done.stderr


def taken_branches(steps):
    return [(step, after) for step, after in zip(steps, steps[1:])
            if after.address != step.address + step.size]


def truth(steps, times=1):
    executed = Counter(hex(step.address) for step in steps)
    edges = Counter(f"{a.address:#x}>{b.address:#x}" for a, b in taken_branches(steps))
    return [Counter({key: times * count for key, count in counts.items()})
            for counts in (executed, edges)]


def moving_edges(edges):
    """Without those to the next instruction, which a log cannot tell from a branch not taken."""
    return Counter({edge: count for edge, count in edges.items()
                    if not 0 < int(edge.split(">")[1], 16) - int(edge.split(">")[0], 16) <= 4})


def script(path, itrace, fields, *more, program=HOTLENS):
    return run(program, "script", "-i", path, f"--itrace={itrace}", "-F", fields, *more).stdout


def addresses(text):
    return [int(word, 16) for word in text.split()]


@pytest.mark.parametrize("arch", ["aarch64", "arm"])
@pytest.mark.parametrize("name", SETUPS)
def test_exact_counts_are_what_ran(executions, tmp_path, arch, name):
    setup = SETUPS[name]
    executed, _, edges, said = exact(write_recording(tmp_path / "data", executions[arch], setup))
    ran, went = truth(executions[arch].steps, setup.threads)
    assert (executed, moving_edges(edges), said) == (ran, moving_edges(went), "")


@pytest.mark.parametrize("name", SETUPS)
def test_perf_reads_the_same_instructions(trace, name):
    setup = SETUPS[name]
    if setup.features.return_stack:  # perf loses what an interrupt cuts short after a return
        setup = Setup(dataclasses.replace(setup.features, interrupt_odds=0), turn=ONE_TURN)
    path = trace(setup)
    ours, perfs = (Counter(re.findall(r"(\d+) +(\w+)", script(path, "i7i", "tid,ip", program=one)))
                   for one in (HOTLENS, newest_perf()))
    assert ours.total() > 5000 and ours == perfs


@pytest.mark.damage
@pytest.mark.slow
@pytest.mark.parametrize("raw,return_stack", [(False, False), (True, True)])
def test_cuts_change_nothing(trace, execution, raw, return_stack):
    steps, copies = execution.steps, 120
    features = Features(return_stack=return_stack, sync_period=60, interrupt_odds=0.01)
    path = trace(Setup(features, raw=raw, turn=ONE_TURN, copies=copies))
    assert path.stat().st_size > 4 * 256 << 10
    executed, _, edges, said = exact(path)
    assert [executed, edges, said] == [*truth(steps, copies), ""]
    expected = [steps[at % len(steps)].address for at in range(996, copies * len(steps), 997)]
    assert addresses(script(path, "i997i", "ip")) == expected
    # Skipping forbids cuts.
    report = ["report", "-i", path, "--stdio", "-n", "-g", "folded,0"]
    whole = hotlens(*report, "--itrace=i997igs0").stdout
    assert "hailstone;hailstone" in whole
    for jobs in 1, 3:
        assert hotlens(*report, "--itrace=i997ig", "--jobs", jobs).stdout == whole
    assert_periods_run_across_cuts(path)


def test_traced_exception_handlers(trace, execution):
    """As in a trace of the kernel, execution goes on in the handler and returns from it."""
    handler = tuple(step for step in disassemble(execution.binary).values()
                    if step.function == "handler")
    path = trace(Setup(Features(handler=handler, interrupt_odds=0.01), turn=ONE_TURN))
    executed, _, _, said = exact(path)
    entries = executed[hex(handler[0].address)]
    assert entries > 300 and not said
    assert executed == truth([*execution.steps, *handler * entries])[0]
    flags = Counter(script(path, "b", "flags").split())
    assert flags["iret"] == entries == flags["hw"] + flags["syscall"] - 1
    functions = {step.address: step.function for step in [*execution.steps, *handler]}
    start, _, offset = execution.text_segment()
    for sample in script(path, "i9ig99", "ip", "--no-inline").strip().split("\n\n"):
        names = [functions[at + start - offset if at < start else at] for at in addresses(sample)]
        assert names[-1] == "_start" and "handler" not in names[1:] and len(names) < 31
    assert script(path, "i1i", "ip").split() == script(path, "i1i", "ip",
                                                       program=newest_perf()).split()


def test_barriers_and_strange_ids_break_the_frames(trace, execution):
    whole = trace(Setup(Features(sync_period=200), turn=ONE_TURN)).read_bytes()
    at = whole.index(struct.pack("<IHH", 71, 0, 48)) + 48 + 16 * 100
    ran = truth(execution.steps)[0]
    for frame, text in (b"\xff\xff\xff\x7f" * 4, "Lost trace"), (b"\xa1" + bytes(15), "Bad packet"):
        path = trace()
        path.write_bytes(whole[:at] + frame + whole[at + 16:])
        executed = exact(path)[0]
        assert executed <= ran and 0.9 * ran.total() < executed.total() < ran.total()
        assert script(path, "e", "ip").count(text) == 1


def test_every_instruction_in_order_and_skipping(trace, execution):
    path, ran = trace(), [step.address for step in execution.steps]
    assert addresses(script(path, "i1i", "ip")) == ran
    assert addresses(script(path, "i10is25", "ip")) == ran[9::10][25:]


@pytest.mark.parametrize("letters,kinds", [
    ("b", "jump call return"), ("c", "call"), ("r", "return"), ("cr", "call return")])
def test_branch_samples(trace, execution, letters, kinds):
    text = script(trace(), letters, "ip,addr,flags")
    rows = re.findall(r"^ *(jmp|jcc|call|return) +(\w+) => +(\w+)", text, re.M)
    assert [(flag.replace("jcc", "jmp"), int(ip, 16), int(to, 16)) for flag, ip, to in rows] == [
        (a.kind.split()[-1].replace("jump", "jmp"), a.address, b.address)
        for a, b in taken_branches(execution.steps) if a.kind.split()[-1] in kinds.split()]
    assert text.count("tr end  syscall") == sum(s.kind == "syscall" for s in execution.steps)


@pytest.mark.parametrize("name", ["per thread", "shared sink", "raw"])
def test_call_chains_follow_a_thread_across_cpus(trace, execution, name):
    stack, expected = [], Counter()
    for step in execution.steps:
        expected[tuple([step.address, *reversed(stack)][:12])] += SETUPS[name].threads
        if step.kind in ("call", "indirect call"):
            stack.append(step.address + step.size)
        elif step.kind == "return":
            stack.pop()
    text = script(trace(SETUPS[name]), "i1ig12", "ip", "--no-inline")
    start, _, offset = execution.text_segment()
    chains = [addresses(sample) for sample in text.split("\n\n") if sample.strip()]
    assert Counter(tuple(at + (start - offset) * (at < start) for at in chain)
                   for chain in chains) == expected


def test_call_chains_across_an_address_filter(tmp_path, execution):
    """`draw` is not traced, so its returns are not seen."""
    features = Features(untraced="draw", interrupt_odds=0)
    path = write_recording(tmp_path / "data", execution, Setup(features, turn=ONE_TURN))
    whole = write_recording(tmp_path / "whole", execution)
    filtered, full = (script(one, "i1ig99", "ip,sym", "--no-inline").strip().split("\n\n")
                      for one in (path, whole))
    assert filtered == [chain for chain in full if "draw" not in chain] != full


def test_branch_stacks(trace, execution):
    steps = execution.steps
    lines = script(trace(Setup(Features(interrupt_odds=0), turn=ONE_TURN)), "i101il4",
                   "brstack").splitlines()
    assert len(lines) == len(steps) // 101
    for number, line in enumerate(lines, 1):
        end = number * 101
        start = next((at + 1 for at in range(end - 2, 0, -1) if steps[at].kind == "syscall"), 0)
        assert re.findall(r"(0x\w+)/(0x\w+)/", line) == [
            (hex(a.address), hex(b.address)) for a, b in taken_branches(steps[start:end])[:-5:-1]]


def test_times_and_periods_in_time(trace, execution):
    path = trace(SETUPS["source addresses"])
    times = [float(time) for time in re.findall(r"[\d.]+", script(path, "i1i", "time", "--ns"))]
    assert times == sorted(times) and len(set(times)) > 100
    rows = re.findall(r"0\.(\d+): +(\d+)", script(path, "i2us", "time,period", "--ns"))
    assert {int(time) // 2000 for time, _ in rows} == {round(t * 1e9) // 2000 for t in times}
    assert 0.8 < sum(int(period) for _, period in rows) / len(execution.steps) <= 1
    said = hotlens("report", "-i", trace(), "--itrace=i2us", "--stdio").stderr
    assert "no usable times, so the period is 2000 instructions" in said


def exact_rows(path, *words):
    text = hotlens("report", "-i", path, "--exact", "-q", "-t", ";", *words).stdout
    return {row[5]: (int(row[1]), int(row[2])) for row in (r.split(";") for r in text.split())}


def test_traces_of_several_recordings_add_up(tmp_path, execution):
    one, two = (write_recording(tmp_path / name, execution, SETUPS[name])
                for name in ("per thread", "raw"))
    ran = Counter(step.function for step in execution.steps)
    assert {name: row[0] for name, row in exact_rows(one, "-i", two).items()} == ran + ran + ran
    folded = hotlens("export", "--format", "folded", "--itrace=i1ig", "-i", one, "-i", two).stdout
    assert sum(int(line.split()[-1]) for line in folded.splitlines()) == 3 * ran.total()


@pytest.mark.parametrize("name", ["per thread", "raw"])
def test_exact_counts_under_a_caller(trace, execution, name):
    caller = next(a.function for a, b in taken_branches(execution.steps) if b.function == "draw")
    stack, ran, calls = [], Counter(), Counter()
    for step, following in zip(execution.steps, [*execution.steps[1:], None]):
        ran[step.function] += SETUPS[name].threads * (caller in stack)
        is_call = step.kind in ("call", "indirect call")
        if is_call:
            stack.append(step.function)
        elif step.kind == "return":
            stack.pop()
        if caller in stack and (is_call or "jump" in step.kind
                                and step.function != following.function):
            calls[following.function] += SETUPS[name].threads
    assert 0 < ran.total() < len(execution.steps) * SETUPS[name].threads
    assert exact_rows(trace(SETUPS[name]), "--caller", caller, "--pid", PID) == {
        function: (count, calls[function]) for function, count in (+ran).items()}


def test_exact_report(trace, execution):
    ran = Counter(step.function for step in execution.steps)
    calls = Counter(b.function for a, b in taken_branches(execution.steps)
                    if "call" in a.kind or ("jump" in a.kind and a.function != b.function))
    expected = {name: (count, calls[name]) for name, count in ran.items()}
    path = trace(SETUPS["raw"])
    assert exact_rows(path, "--tid", PID) == exact_rows(path, "-c", "worker1") == expected
    assert exact_rows(path, "-S", "draw") == {"draw": (2 * ran["draw"], 2 * calls["draw"])}
    assert list(exact_rows(path, "--percent-limit", "10")) == [
        name for name, count in ran.most_common() if count >= ran.total() / 10]
    for option, *parts in ("-C", "0,1", "2,3"), ("--time", ",0.00103", "0.001030001,"):
        sums = [sum(row[0] for row in exact_rows(path, option, part).values()) for part in parts]
        assert all(sums) and sum(sums) == 2 * ran.total()
    assert "--sort" in hotlens("report", "-i", path, "--exact", "-s", "dso", status=1).stderr
    assert "no instruction trace" in hotlens("report", *shapes("arm64"), "--exact", status=1).stderr


def before_second_sync(extra):
    return lambda data: data[:20] + data[20:].replace(SYNC, extra + SYNC, 1)


@pytest.mark.parametrize("extra,words,text", [
    (b"\x00\x05", "overflowed", "Overflow packet"),
    (b"\x87\xff\xff", "damaged", "Bad packet"),
    (b"\x9d\x01", "damaged", "Bad packet")])
def test_gaps_are_told_and_decoding_resumes(trace, execution, extra, words, text):
    path = trace(Setup(Features(sync_period=200), tamper=before_second_sync(extra)))
    executed, _, _, said = exact(path)
    ran, turns = truth(execution.steps)[0], -(-len(execution.steps) // Setup().turn)
    assert re.search(rf"etm.data: at offset 0x\w+: .* {turns} gaps .*{words}", said)
    assert executed <= ran and executed.total() > 0.98 * ran.total()
    assert script(path, "e", "ip").count(text) == turns


def test_lost_data_is_told(trace):
    path = trace(Setup(flags=TRUNCATED, turn=ONE_TURN))
    assert "lost 1 times out of 1" in exact(path)[3]
    assert "Lost trace data" in script(path, "e", "ip")


def test_trace_that_starts_in_the_middle(trace, execution):
    setup = Setup(Features(sync_period=200), turn=ONE_TURN, tamper=lambda data: data[700:])
    ran = addresses(script(trace(setup), "i1i", "ip"))
    assert len(ran) > 20000 and ran == [step.address for step in execution.steps[-len(ran):]]


def test_missing_and_wrong_binaries_are_named(trace, execution, tmp_path):
    path = trace()
    executed, _, _, said = exact(path, tmp_path)
    assert not executed and f"needs the code of {execution.binary}" in said
    start, _, offset = execution.text_segment()
    branch = next(a for a, _ in taken_branches(execution.steps) if a.function == "by_bits")
    code = bytearray(execution.binary.read_bytes())
    struct.pack_into("<I", code, branch.address - start + offset, 0xd503201f)
    wrong = tmp_path / execution.binary.relative_to("/")
    wrong.parent.mkdir(parents=True)
    wrong.write_bytes(code)
    assert f"does not fit the code of {execution.binary}" in exact(path, tmp_path)[3]


@pytest.mark.parametrize("name", ["return stack", "speculation", "shared sink", "source addresses"])
def test_random_damage(trace, tmp_path, name):
    whole, chance = trace(SETUPS[name]).read_bytes(), random.Random(name)
    for attempt in range(12):
        data = bytearray(whole)
        for _ in range(3 if attempt % 3 == 0 else 200):
            data[chance.randrange(256, 900) if attempt % 3 == 0
                 else chance.randrange(1200, len(data))] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(data)
        words = [["report", "--exact"], ["script", "--itrace=i50ibegl"],
                 ["report", "--stdio", "--itrace=i9ig"], ["script", "-D"]][attempt % 4]
        done = hotlens(*words, "-i", tmp_path / "damaged", status=None, timeout=60)
        assert done.returncode == 0 or (done.returncode == 1 and done.stderr)


@pytest.mark.parametrize("old,new,words", [
    (b"\x40" * 8, b"\x30" * 8, "ETMv3"),
    (b"\x40" * 8, b"\x41" * 8, "unknown kind"),
    (struct.pack("<QI", 1, 4), struct.pack("<QI", 9, 4), "version 9"),
    (struct.pack("<QI", 1, 4), struct.pack("<QI", 1, 1 << 30), "too short")])
def test_bad_metadata(trace, old, new, words):
    path = trace()
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    assert re.search(rf"at offset 0x\w+: .*{words}", hotlens("script", "-i", path, status=1).stderr)


def test_without_the_library(trace, tmp_path):
    (tmp_path / "libopencsd_c_api.so.1").write_text("no library")
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "libopencsd1" in hotlens("report", "-i", trace(), env=env, status=1).stderr
    assert "%" in hotlens("report", "--stdio", *shapes("arm64"), env=env).stdout


def test_dump_has_perfs_packets(trace):
    path = trace(SETUPS["raw"])
    ours, perfs = ([line for line in run(program, "script", "-D", "-i", path).stdout.splitlines()
                    if re.match(r"\t(Idx|TRC|TS_|CPU|Magic|Header|NR_)|\. \.\.\. Core", line)]
                   for program in (HOTLENS, newest_perf()))
    assert len(ours) > 1000 and ours == perfs


@pytest.mark.parametrize("case", ["etm", "ete"])
def test_corpus_truth(case):
    folder = corpus(f"synthetic/{case}")
    known = json.loads((folder / "truth.json").read_text())
    assert exact(folder / "perf.data", folder / "symfs") == (
        known["executions"], known["taken"], known["edges"], "")
    rows = exact_rows(folder / "perf.data", "-f", "--symfs", folder / "symfs")
    assert {name: count for name, (count, _) in rows.items()} == known["functions"]


@pytest.mark.parametrize("name", ["android-etm.data", "android-etm-unformatted.data"])
def test_real_hardware(name):
    """simpleperf's answer gives 0 as the target of an indirect branch."""
    published = corpus("public/android-etm.expected.txt").read_text()
    executed, taken, edges, said = exact(corpus(f"public/{name}"), corpus("public/symfs"))
    ran = Counter()
    for first, last, count in re.findall(r"(\w+)-(\w+):(\d+)", published):
        ran.update({hex(at): int(count) for at in range(int(first, 16), int(last, 16) + 1, 4)})
    branches = re.findall(r"(\w+)->(\w+):(\d+)", published)
    assert executed == ran and "gap" not in said
    assert taken == {f"0x{source}": int(count) for source, _, count in branches}
    assert all(edges[f"0x{a}>0x{b}"] == int(count) for a, b, count in branches if b != "0")


@pytest.mark.parametrize("flags", [0, OVERWRITE])
def test_the_dump_has_every_buffer_whole(trace, flags):
    sizes = []
    path = trace(Setup(raw=True, turn=100, flags=flags,
                       tamper=lambda data: sizes.append(len(data)) or data))
    listed = re.findall(r"Trace data: size (\w+) bytes", hotlens("report", "-D", "-i", path).stdout)
    assert [int(size, 16) for size in listed] == sizes and len(sizes) > 20
