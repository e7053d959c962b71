"""Intel PT: against what qemu executed, against real perf and real hardware, and with damage."""
import dataclasses
import json
import random
import re
import sys
from collections import Counter

import pytest

from harness import HOTLENS, ROOT, corpus, hotlens, need, newest_perf, run
from test_coresight import assert_periods_run_across_cuts, exact

sys.path.insert(0, str(ROOT / "tests/tools"))
import arm_execution  # noqa: E402
import etm_recording  # noqa: E402
from pt_encoder import FUP, PGD, PGE, PSB, PSBEND, Features  # noqa: E402
from pt_recording import Setup, write_recording  # noqa: E402
from x86_execution import execute  # noqa: E402

ONE_TURN = 10 ** 6
EVENTS = Features(event_odds=0.002)
SETUPS = {
    "per CPU": Setup(threads=2),
    "per thread": Setup(per_cpu=False),
    "no return compression": Setup(Features(compression=False)),
    "deferred targets": Setup(Features(deferral=True, long_tnt=True)),
    "frequent PSBs and interrupts": Setup(Features(sync_period=37, interrupt_odds=0.05)),
    "cycles": Setup(Features(cycles=True)),
    "events": Setup(EVENTS),
    "split packets": Setup(buffer_size=104),
    "snapshots": Setup(snapshot=True),
    "overflow": Setup(Features(overflow_odds=0.001)),
}
PUBLIC = ["intel-pt-4.14", "pipe-intel-pt-4.14", "intel-pt-ptwrite-5.5"]


@pytest.fixture(scope="module")
def executions(tmp_path_factory):
    for program in "clang-19", "qemu-x86_64", "qemu-i386", "objdump":
        need(program)
    folder = tmp_path_factory.mktemp("traced")
    return {arch: execute(folder / arch, arch) for arch in ("x86_64", "i386")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "pt.data"


@pytest.fixture
def record(executions, path):
    return lambda setup=Setup(), arch="x86_64": write_recording(path, executions[arch], setup)


def script(path, *words, program=HOTLENS):
    return run(program, "script", "-i", path, *words).stdout.splitlines()


def both(path, *words):
    return [script(path, *words, program=program) for program in (HOTLENS, newest_perf())]


def counts(path):
    executed, _, _, said = exact(path)
    return Counter({int(address, 16): count for address, count in executed.items()}), said


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
@pytest.mark.parametrize("name", SETUPS)
def test_exact_counts_are_what_ran(executions, record, path, arch, name):
    setup = SETUPS[name]
    shown = record(setup, arch).shown
    executed, said = counts(path)
    assert executed == shown
    if name == "overflow":
        assert "overflowed" in said
    else:
        ran = Counter(step.address for step in executions[arch].steps * setup.threads)
        assert (executed, said) == (ran, "")


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
@pytest.mark.parametrize(
    "name", sorted(set(SETUPS) - {"deferred targets", "split packets", "events"}))
def test_perf_reads_the_same_branches(record, path, arch, name):
    record(SETUPS[name], arch)
    ours, perfs = both(path, "--itrace=b", "-F", "tid,ip,addr,flags")
    assert len(ours) > 3000 and ours == perfs


@pytest.mark.parametrize("words", [
    "--itrace=be", "--call-trace", "--call-ret-trace", "--itrace=i100ig",
    "--itrace=i100il8 -F ip,brstack", "--itrace=i100is7 -F ip", "--itrace=c", "--itrace=r",
    "--insn-trace"])
def test_script_prints_what_perf_does(record, path, words):
    # perf takes the end of an interrupt for a return, if a call in progress would return there.
    record(Setup(Features(interrupt_odds=0) if "ret" in words else Features(), turn=ONE_TURN))
    ours, perfs = ([re.sub(r" \d+\.\d+:", "", line) for line in lines]
                   for lines in both(path, *words.split()))
    assert len(ours) > 100 and ours == perfs


def test_values_of_ptwrite_and_power_events(record, path):
    written = record(Setup(EVENTS)).values
    values = re.findall(r"payload: (\w+)", "".join(script(path, "--itrace=w")))
    assert len(written) > 20 and [int(value, 16) for value in values] == written
    assert len(script(path, "--itrace=x")) == len(written)
    ours, perfs = ({" ".join(line.split()) for line in lines if "psb" not in line}
                   for lines in both(path, "--itrace=wp", "-F", "event,synth"))
    assert len(ours) > len(written) + 4 and ours == perfs


def packets(lines):
    return [line for line in lines if re.match(r"\.  [0-9a-f]{8}: ", line)]


def test_packets_are_dumped_as_perf_does(record, path):
    record(Setup(dataclasses.replace(EVENTS, cycles=True, long_tnt=True, overflow_odds=0.001)))
    ours, perfs = map(packets, both(path, "-D"))
    assert len(ours) > 1000 and ours == perfs


def test_a_kernel_is_followed_through_its_kcore(record, path):
    recorder = record(Setup(kernel=True))
    ours, perfs = both(path, "--itrace=b", "-F", "ip,addr,flags")
    assert sum("hw int" in line for line in ours) > 20 and ours == perfs
    report = hotlens("report", "--exact", "-i", path).stdout
    assert f"Instructions: {recorder.shown.total()} " in report and "handler" in report


def test_a_long_trace_is_cut_without_a_change(record, path):
    shown = record(Setup(Features(sync_period=211), turn=ONE_TURN, copies=60)).shown
    assert path.stat().st_size > 3 << 18
    assert counts(path) == (shown, "")
    whole, cut = (script(path, f"--itrace={letters}", "-F", "ip", "-G")
                  for letters in ("i997il", "i997i"))
    assert len(cut) == shown.total() // 997 and cut == whole
    assert_periods_run_across_cuts(path)


def test_periods_in_time_weigh_the_instructions_between(record, path):
    shown = record(Setup(turn=ONE_TURN)).shown
    rows = [line.split() for line in script(path, "--itrace=i4us", "-F", "time,period", "--ns")]
    slots = [round(float(time[:-1]) * 1e9) // 4000 for time, _ in rows]
    assert slots == list(range(slots[0], slots[-1] + 1)) and len(slots) > 20
    assert 0 <= shown.total() - sum(int(period) for _, period in rows) < 1500


def test_ipc_adds_up(record, path):
    shown = record(Setup(Features(cycles=True), turn=ONE_TURN)).shown
    pairs = re.findall(r"IPC: \S+ \((\d+)/(\d+)\)", "".join(script(path, "--itrace=b", "-F+ipc")))
    dumped = sum("CYC 0xa" in line for line in script(path, "-D"))
    assert sum(int(cycles) for _, cycles in pairs) == 10 * dumped > 0
    assert 0 <= shown.total() - sum(int(count) for count, _ in pairs) < 100


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_instruction_and_call_traces(executions, path, arch):
    if arch == "x86_64":
        execution = executions[arch]
        write_recording(path, execution)
    else:
        need("qemu-aarch64")
        execution = arm_execution.execute(path.with_name("traced"))
        etm_recording.write_recording(path, execution)
    texts = [line.split("\t\t")[1] for line in script(path, "--insn-trace=disasm")]
    listing = run("objdump", "-dw", "--no-show-raw-insn", execution.binary).stdout
    mnemonics = {int(at, 16): word for at, word in re.findall(r"^ +(\w+):\t(\S+)", listing, re.M)}
    pairs = zip(texts, (mnemonics[step.address] for step in execution.steps), strict=True)
    assert all(text.split()[0] == word for text, word in pairs if word != "data16")
    assert any(text.endswith(" sort+0x0") for text in texts)
    depths = dict(re.findall(r"\t( +)(sort|by_bits)", "\n".join(script(path, "--call-trace"))))
    assert depths == {" " * 4: "sort", " " * 8: "by_bits"}


def test_missing_code_is_named_and_nothing_is_counted(record, path, tmp_path):
    binary = record().execution.binary
    done = hotlens("script", "-i", path, "--itrace=i1ie", "--symfs", tmp_path)
    assert f"needs the code of {binary}" in done.stderr
    assert done.stdout.count("\n") == done.stdout.count("code 5: Failed to get instruction") == 1


def test_decoding_resumes_after_damage(record, path):
    def tamper(trace):
        start = trace.index(PSBEND, trace.index(PSB, 100)) + 2
        return trace[:start] + b"\x02\xff" + trace[start:]
    shown = record(Setup(turn=ONE_TURN, tamper=tamper)).shown
    executed, said = counts(path)
    assert "1 gap, because its bytes are damaged" in said
    assert not executed - shown and (shown - executed).total() == Features().sync_period


@pytest.mark.parametrize("damage", [b"\x19", b"\x02", b"\x02\xff", b"\xcd"])
def test_damage_just_before_a_cut_is_one_gap(record, path, damage):
    record(Setup(turn=ONE_TURN, tamper=lambda _: (PSB + PSBEND + bytes(300000) + damage
                                                  + PSB + PSBEND + bytes(64))))
    assert "1 gap, because its bytes are damaged" in counts(path)[1]


def test_a_call_out_of_an_address_filter_ends_the_trace(executions, record, path):
    steps = executions["x86_64"].steps
    count = 1 + next(number for number, step in enumerate(steps) if step.kind)
    start, end = (bytes([0x60 | kind]) + steps[number].address.to_bytes(6, "little")
                  for kind, number in [(PGE, 0), (PGD, count)])
    record(Setup(turn=ONE_TURN, tamper=lambda _: PSB + PSBEND + b"\x99\x01" + start + end))
    assert counts(path) == (Counter(step.address for step in steps[:count]), "")


def test_lost_data_is_told(record, path):
    shown = record(Setup(flags=etm_recording.TRUNCATED, tamper=lambda trace: trace[:-101])).shown
    executed, said = counts(path)
    assert "trace data was lost" in said and "damaged" not in said
    assert not executed - shown and 0 < (shown - executed).total() < shown.total() / 4
    assert any("Lost trace data" in line for line in script(path, "--itrace=e"))


def test_a_trace_that_contradicts_the_code_names_it(executions, record, path):
    step = next(step for step in executions["x86_64"].steps if step.kind == "condition")
    start, wrong = (bytes([0x60 | kind]) + (step.address + step.size * (kind == FUP))
                    .to_bytes(6, "little") for kind in (PGE, FUP))
    record(Setup(turn=ONE_TURN, tamper=lambda _: PSB + PSBEND + b"\x99\x01" + start + wrong))
    executed, said = counts(path)
    assert not executed and "does not fit the code of" in said


@pytest.mark.parametrize("seed", range(6))
def test_random_damage_ends_well(record, path, seed):
    chance = random.Random(seed)

    def tamper(trace):
        data = bytearray(trace)
        for _ in range(3 ** seed):
            at = chance.randrange(len(data))
            data[at:at + chance.randrange(3)] = chance.choice([chance.randbytes(2), PSB, PSBEND])
        return bytes(data)
    record(Setup(EVENTS, tamper=tamper, snapshot=seed == 3, buffer_size=(96, 9999)[seed & 1]))
    assert "gap" in hotlens("script", "-i", path, "--itrace=i9iglbewpx", "-F+ipc").stderr
    for words in ["script", "-D"], ["script", "--call-trace"], ["report", "--stdio"]:
        hotlens(*words, "-i", path)


def test_other_letters_are_refused_by_name(record, path):
    record()
    assert "'y' (cycle samples)" in hotlens("script", "-i", path, "--itrace=y", status=1).stderr


def test_exact_counts_of_the_corpus():
    folder = corpus("synthetic/pt")
    truth = json.loads((folder / "truth.json").read_text())
    executed, taken, _, said = exact(folder / "perf.data", folder / "symfs")
    assert (executed, said) == (truth["executions"], "")
    assert {address: taken[address] for address in truth["taken"]} == truth["taken"]


def test_times_of_the_corpus():
    folder = corpus("synthetic/pt")
    ours, perfs = both(folder / "perf.data", "--symfs", folder / "symfs", "--ns", "--itrace=bp")
    assert len(ours) > 1000 and ours == perfs


@pytest.mark.damage
@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_packets_and_values_from_real_hardware(name):
    recording = corpus(f"public/{name}.data")
    ours, perfs = (sorted(packets(lines)) for lines in both(recording, "-D", "--itrace=e"))
    assert len(ours) > 1000 and ours == perfs
    ours, perfs = ([line for line in lines if "ptwrite:" in line]
                   for lines in both(recording, "--itrace=w", "--ns"))
    assert ours == perfs and bool(ours) == ("ptwrite" in name)


@pytest.mark.parametrize("name", PUBLIC[:2])
def test_gaps_from_real_hardware(name):
    ours, perfs = ({line for line in lines if "trace error" in line}
                   for lines in both(corpus(f"public/{name}.data"), "--itrace=e"))
    assert len(ours & perfs) > 0.85 * max(len(ours), len(perfs)) > 50


@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_loops_have_the_entries_and_trips_that_ran(executions, record, path, arch):
    record(Setup(), arch)
    steps = [step.address for step in executions[arch].steps]
    document = json.loads(hotlens("annotate", "-i", path, "--exact", "--json").stdout)
    checked = []
    for function in document["functions"]:
        code, loops = function["instructions"], function["loops"]
        addresses = [int(instruction["address"], 16) for instruction in code]
        around = {}
        for address, instruction in zip(addresses, code):
            around[address], loop = set(), instruction["loop"]
            while loop is not None:
                around[address].add(loop)
                loop = loops[loop]["parent"]
        # None of the functions that have loops is recursive.
        own = [address for address in steps if address in around]
        entries = Counter(loop for last, address in zip([None, *own], own)
                          for loop in around[address] - around.get(last, set()))
        for number, loop in enumerate(loops):
            assert loop["entries"] == entries[number]
            if loop["kind"] == "natural":
                assert loop["trips"] == own.count(addresses[loop["head"]])
            checked.append((function["name"], loop["entries"], loop["trips"]))
    assert ("sort", 2, 2 * 39) in checked and len(checked) >= 5
