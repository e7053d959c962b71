"""`script` on generated recordings, whose right text is known without perf."""
import random
import re

import pytest

import toy
from harness import DATA, build, hotlens, make_recording, need, record, run, shapes

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD = (1 << bit for bit in range(9))
RAW, BRANCH_STACK, REGS_USER = 1 << 10, 1 << 11, 1 << 12
WEIGHT, DATA_SRC = 1 << 14, 1 << 15
USUAL = IP | TID | TIME | ID | CPU | PERIOD
USER = 2**64 - 512
SECOND = 10**9
TASK = "comm name=app time=1\nmmap start=0x1000 size=0x1000 path=/no/app time=2\n"


@pytest.fixture
def script(tmp_path):
    def call(recording, *words, form=(), status=0):
        path = make_recording(tmp_path / "perf.data", recording, *form)
        done = hotlens("script", "-i", path, *words, status=status)
        return done.stderr if status else done.stdout
    return call


def numbers(text):
    return [int(word) for word in text.split()]


@pytest.mark.parametrize("form", [(), ("pipe",), ("swap",), ("zstd",)])
def test_default_line_in_every_form(script, form):
    text = script(f"event fields={USUAL}\n{TASK}sample ip=0x1234 time={5 * SECOND + 6789} cpu=3",
                  form=form)
    assert text == ("             app       1 [003]     5.000006:       1000 cpu-clock: "
                    "             1234 [unknown] (/no/app)\n")


def test_a_call_that_ends_its_function_is_named_as_in_the_report(tmp_path):
    """The return addresses are the start of the next function, and the end of the last one."""
    returns = [toy.address("f3", 0), toy.address("f11", 0x100)]
    chain = ",".join(map(str, [toy.USER, toy.address("f0", 0), *returns]))
    words = toy.toy(tmp_path, f"sample ip={toy.address('f0', 0)} chain={chain}",
                    events=f"event fields={toy.CHAINED}\n")
    printed = hotlens("script", "-F", "ip,sym", *words).stdout.split()
    assert printed[1::2] == ["f0", "f2", "f11"]
    assert hotlens("export", "--format", "folded", *words).stdout.startswith("toy;f11;f2;f0 ")


@pytest.mark.parametrize("jobs", ["1", "3"])
def test_each_address_of_a_function_has_its_own_offset(tmp_path, jobs):
    rng = random.Random(1)
    places = [(f"f{rng.randrange(12)}", rng.choice([0, 0xff, rng.randrange(0x100)]))
              for _ in range(3000)]
    words = toy.toy(tmp_path, "".join(f"sample ip={toy.address(*place)}\n" for place in places))
    printed = hotlens("script", "--jobs", jobs, "-F", "ip,sym,symoff,dso", *words).stdout.split()
    assert printed[1::3] == [f"{name}+{offset:#x}" for name, offset in places]
    assert len(set(printed[2::3])) == 1


def test_stack_layout(script):
    recording = (f"event fields={USUAL | CALLCHAIN}\n{TASK}"
                 f"sample ip=0x1234 time={SECOND} cpu=0 chain={USER},0x1234,0xfedcba9876")
    inner, outer = "\t            1234 [unknown] (/no/app)\n", \
        "\t      fedcba9876 [unknown] ([unknown])\n"
    head = "app       1 [000]     1.000000:       1000 cpu-clock: \n"
    assert script(recording) == head + inner + outer + "\n"
    assert script(recording, "--max-stack", "1") == head + inner + "\n"
    assert script(recording, "--call-graph", "fractal,0.5,caller,function,fp") == \
        head + outer + inner + "\n"
    assert script(recording, "--call-graph", "none") == script(recording, "-G")


def test_stacks_that_share_callers(script):
    """Each stack's text is its own, whatever it has in common with the one before."""
    rng = random.Random(1)
    addresses = [0x1000 + 8 * i for i in range(3)] + [16**i + 11 for i in range(4, 12)]
    stacks, stack = [], []
    for _ in range(500):
        callers = stack[rng.randint(0, len(stack)):][-60:]
        stack = rng.choices(addresses, k=rng.randint(1, 9)) + callers
        stacks.append(stack)
    recording = f"event fields={USUAL | CALLCHAIN}\n{TASK}" + "".join(
        f"sample ip={stack[0]} chain={USER},{','.join(map(str, stack))}\n" for stack in stacks)
    expected = "".join("\n" + "".join(f"\t{address:16x}\n" for address in stack) + "\n"
                       for stack in stacks)
    for jobs in 1, 3:
        assert script(recording, "-F", "ip", "--jobs", jobs) == expected


@pytest.mark.parametrize("rounds", [False, True])
def test_time_order_across_chunks_and_threads(script, rounds):
    rng = random.Random(2)
    lines, times = [], []
    for number in range(40):
        for _ in range(4):
            run_times = sorted(rng.randrange(1500) + 1000 * number + 10 for _ in range(100))
            lines += [f"sample time={time} period={len(times) + i + 1}"
                      for i, time in enumerate(run_times)]
            times += run_times
        lines += ["round"] * rounds
    expected = sorted(range(1, len(times) + 1), key=lambda period: times[period - 1])
    for jobs in 1, 4:
        text = script("event\n" + "\n".join(lines), "-F", "period", "--jobs", jobs)
        assert numbers(text) == expected


def test_late_sample_comes_with_its_round(script):
    times = "sample time=20 period=20\nround\nsample time=30 period=30\nround\n" \
            "sample time=10 period=10\n"
    assert numbers(script("event\n" + times, "-F", "period")) == [20, 10, 30]
    assert script("event\n" + times, "-F", "period", "--show-round-events").split() == [
        "20", "PERF_RECORD_FINISHED_ROUND", "30", "PERF_RECORD_FINISHED_ROUND", "10"]


def test_leader_sampling_prints_changes(script):
    event = f"fields={USUAL | READ} read_format=12"
    text = script(f"event name=a members=2 {event}\nevent name=b {event}\n"
                  "sample values=10,5\nsample values=25,5\nsample values=26,9",
                  "-F", "event,period")
    assert text.split() == "10 a: 5 b: 15 a: 1 a: 4 b:".split()


def test_relative_times_follow_the_printed_lines(script):
    recording = "event\n" + "".join(f"sample time={time * SECOND} tid={tid}\n"
                                    for time, tid in [(1, 9), (2, 1), (3, 9), (5, 1), (6, 1)])
    words = ["-F", "time", "--tid", "1"]
    assert script(recording, *words, "--reltime").split() == ["0.000000:", "3.000000:", "4.000000:"]
    assert script(recording, *words, "--deltatime", "--ns").split() == [
        "0.000000000:", "3.000000000:", "1.000000000:"]
    assert numbers(script(recording, "-F", "tid", "--reltime", "--time", "0.5,2.5")) == [1, 9]


FILTERED = (f"event fields={USUAL}\n{TASK}comm pid=2 name=other time=3\n"
            f"sample ip=0x1100 period=1 cpu=0 time={SECOND}\n"
            f"sample ip=0x1200 period=2 cpu=1 tid=5 time={2 * SECOND}\n"
            f"sample ip=0x1100 period=3 cpu=2 pid=2 time={3 * SECOND}\n")


@pytest.mark.parametrize("words, periods", [
    ("-c other", [3]), ("-c :5,app", [1, 2]), ("--pid 1", [1, 2]), ("--tid 5", [2]),
    ("-C 1-2", [2, 3]), ("--dsos app", [1, 2]), ("--time 1.5,", [2, 3]), ("-S 0x1200", [2]),
    ("-S 0x10ff --addr-range 2", [1]),
])
def test_filters(script, words, periods):
    assert numbers(script(FILTERED, "-F", "period", *words.split())) == periods


def test_switching_events(script):
    recording = "event name=on\nevent name=off\nevent name=work\n" + "".join(
        f"sample event={event} period={i + 1}\n" for i, event in enumerate([2, 0, 2, 1, 2, 0, 2]))
    words = ["-F", "period", "--switch-on", "on", "--switch-off", "off"]
    assert numbers(script(recording, *words)) == [3, 7]
    assert numbers(script(recording, *words, "--show-on-off-events")) == [2, 3, 4, 6, 7]
    assert "no event 'x'" in script(recording, "--switch-on", "x", status=1)


def test_field_lists(script):
    recording = (f"event name=hard type=0 fields={USUAL}\nevent name=soft fields={USUAL}\n"
                 f"sample event=0 cpu=0 ip=1 time={SECOND}\n"
                 f"sample event=1 cpu=0 ip=2 time={SECOND}")
    assert script(recording, "-F", "hw:period", "-F", "sw:event").split() == ["1000", "soft:"]
    assert script(recording, "-F", "hw:", "-F", "sw:ip").split() == ["2"]
    assert script(recording, "-F", "-comm,-time,-cpu,-ip,+pid,-period,-ipc").split() == [
        "1/1", "hard:", "1/1", "soft:"]


@pytest.mark.parametrize("words, status, message", [
    ("-F perod", 129, "did you mean 'period'"), ("-F ip,+sym", 129, "+ or -"),
    ("-F metric", 129, "'metric' is not supported"), ("-F sw:trace", 129, "no field 'trace'"),
    ("-F x:ip", 129, "'x' is not"), ("-F addr", 1, "Record with -d"), ("-F tod", 1, "-k"),
    ("-F ip,symoff", 1, "needs 'sym'"), ("-F trace:", 1, "no such events"),
    ("-s a.py", 129, "Python"), ("flamegraph", 1, "Python"), ("--call-graph pf", 129, "'pf'"),
    ("--reltime --deltatime", 1, "exclude"), ("--no-merge-callchains", 1, "-D"),
])
def test_refusals_say_why(script, words, status, message):
    assert message in script("event\nsample", *words.split(), status=status)


def test_branch_flags(script):
    flags = [2 | 7 << 4, 1 | 4 | 8 | 6 << 20, 2 | 1 << 33 | 1 << 20 | 3 << 24, 15 << 20 | 1 << 26]
    recording = (f"event fields={USUAL | BRANCH_STACK} branch_type=8\n{TASK}sample branches="
                 + ",".join(f"0x1010,0x9000,{value}" for value in flags))
    endings = ["/P/-/-/7//-", "/M/X/A/0/RET/-", "/PN/-/-/0/COND/SPEC_CORRECT_PATH",
               "/-/-/-/0/FAULT_DATA/-"]
    assert script(recording, "-F", "brstack") == "".join(
        f" 0x1010/0x9000{ending} " for ending in endings) + "\n"
    assert script(recording, "-F", "brstackoff,dso").startswith(
        " 0x10 (/no/app)/0x9000 ([unknown])/P/")


def test_memory_fields_and_registers(script):
    source = 2 | (2 | 8) << 5 | 16 << 19 | 2 << 24 | (2 | 8 | 16) << 26
    recording = (f"arch value=aarch64\nevent fields={USUAL | ADDR | WEIGHT | DATA_SRC | REGS_USER} "
                 f"regs_user={1 | 1 << 30}\nsample addr=0xabc weight=7 data_src={source} regs=1,2")
    assert script(recording, "-F", "addr,data_src,weight,uregs") == (
        f"{0xabc:16x}{source:16x} |OP LOAD|LVL L1 hit|SNP HitM|TLB L1 or L2 hit|LCK Yes|BLK  N/A"
        f"{7:16} ABI:2    x0:0x1    lr:0x2 \n")


def test_bpf_output(script):
    text = script(f"event config=10 fields={USUAL | RAW}\nsample raw=68690000", "-F", "bpf-output")
    assert text == ('\n      BPF output: 0000: 68 69 00 00              hi..    \n'
                    '      BPF string: "hi"\n\n')


def test_records_among_samples(script):
    recording = (f"event\n{TASK}fork pid=2 tid=2 ppid=1 ptid=1 time=10\nsample pid=2 time=20\n"
                 "record type=2 words=0,77 pid=2 time=30\nexit pid=2 tid=2 ppid=1 ptid=1 time=40")
    lines = script(recording, "-F", "comm", "--show-task-events", "--show-lost-events").splitlines()
    assert [line.strip() for line in lines] == [
        "app PERF_RECORD_COMM: app:1/1", "app PERF_RECORD_FORK(2:2):(1:1)", "app",
        "app PERF_RECORD_LOST lost 77", "app PERF_RECORD_EXIT(2:2):(1:1)"]


@pytest.mark.parametrize("kind, option", [(15, "switch"), (16, "namespace"), (18, "bpf"),
                                          (20, "text-poke")])
def test_short_record_is_damage(script, kind, option):
    assert "at offset" in script(f"event\nrecord type={kind}", f"--show-{option}-events", status=1)


def test_names_cannot_drive_the_terminal(script):
    text = script("event name=e%1b\ncomm name=a%1b[2J%0a\nmmap start=0 size=9 path=/%07\n"
                  "sample ip=1", "--show-task-events", "--show-mmap-events", "--header")
    assert not re.search("[\x00-\x08\x0b-\x1f]", text) and r"a\x1b[2J\x0a" in text


def test_file_for_each_event(script, tmp_path):
    text = script("event name=cpu/a/\nevent name=b\nsample event=0 period=1\n"
                  "sample event=1 period=2\nsample event=0 period=3",
                  "-F", "period", "--per-event-dump")
    assert numbers((tmp_path / "perf.data.cpu_a_.dump").read_text()) == [1, 3]
    assert numbers((tmp_path / "perf.data.b.dump").read_text()) == [2]
    assert "perf.data.cpu_a_.dump (2 samples) ]" in text


def test_order_from_the_configuration(tmp_path):
    (tmp_path / "config").write_text("[call-graph]\norder = caller\n")
    path = make_recording(tmp_path / "data",
                          f"event fields={USUAL | CALLCHAIN}\nsample ip=1 chain={USER},1,2")
    done = hotlens("script", "-i", path, "-F", "ip", env={"PERF_CONFIG": tmp_path / "config"})
    assert numbers(done.stdout) == [2, 1]


def test_instruction_bytes_of_another_architecture():
    listing = run(need("objdump"), "-d", DATA / "s390x/symfs/opt/shapes/shapes").stdout
    known = {found.strip() for found in re.findall(r":\t((?:[0-9a-f]{2} )+)", listing)}
    text = hotlens("script", *shapes("s390x"), "-F", "insn", "-S", "nested_loop").stdout
    printed = set(re.findall(r"insn: (.*)", text))
    assert printed and printed <= known


def test_inlined_frames_are_those_of_llvm_symbolizer(tmp_path):
    symbolizer = need("llvm-symbolizer", "llvm-symbolizer-19")
    program = build(DATA / "pitfalls/templates.cpp", tmp_path / "program", "-no-pie")
    data = record(tmp_path / "data", program, options=["-g"])
    text = hotlens("script", "-i", data, "-F", "ip,sym,srcline", "--max-stack", "1",
                   "--dsos", "program").stdout
    stacks = {stack for stack in text.split("\n\n") if "(inlined)" in stack}
    assert stacks
    for stack in sorted(stacks)[:5]:
        truth = run(symbolizer, "-e", program, "-s", "0x" + stack.split()[0]).stdout
        lines = re.findall(r"^  (\S+:\d+)", stack, re.M)
        assert lines == re.findall(r"^(\S+:\d+):\d+$", truth, re.M)


def test_stripped_function_stays_unknown(tmp_path):
    program = tmp_path / "shapes"
    run(need("strip"), DATA / "x86_64/symfs/opt/shapes/shapes", "-o", program)
    symbols = run(need("nm"), DATA / "x86_64/symfs/opt/shapes/shapes").stdout
    address = int(re.search(r"(\w+) . nested_loop", symbols)[1], 16)
    data = make_recording(tmp_path / "data", f"event\nmmap start=0 size=0x9000 path={program}\n"
                                             f"sample ip={address + 4}")
    assert hotlens("script", "-i", data, "-F", "ip,sym").stdout.split()[1] == "[unknown]"
