"""--wall on generated recordings: ours, and those of others that have switches."""
import collections
import json
import random

import pytest

from harness import hotlens, make_recording
from terminal import Terminal

MS = 10**6
START = 1000 * MS
SPANS, OUT, PREEMPT = 0x5550434c48, 1 << 13, 1 << 14
FIELDS = 1 << 16 | 1 << 8 | 1 << 5 | 7
USER, KERNEL, TEXT = 2**64 - 512, 2**64 - 128, 0xffffffff81000000
KERNEL_FUNCTIONS = ["schedule", "futex_wait", "do_nanosleep", "io_schedule", "pipe_read",
                    "kernel_wait4", "exc_page_fault", "something_new"]
FUNCTIONS = ["main", "work", "more_work", "take"]


def chain(*names):
    kernel = [TEXT + 0x100 * KERNEL_FUNCTIONS.index(name) + 8 for name in names
              if name in KERNEL_FUNCTIONS]
    user = [0x10008 + 0x100 * FUNCTIONS.index(name) for name in names if name in FUNCTIONS]
    words = [*([KERNEL, *kernel] if kernel else []), USER, *user]
    return f"ip={words[1]} mode={1 if kernel else 2} chain={','.join(map(str, words))}"


def recording(folder, events, records, name="data"):
    """Returns the options that read it."""
    (folder / "tmp").mkdir(exist_ok=True)
    (folder / "tmp/perf-1.map").write_text("".join(
        f"{0x10000 + 0x100 * i:x} 100 {name}\n" for i, name in enumerate(FUNCTIONS)))
    (folder / "kallsyms").write_text(f"{TEXT:x} T _text\n" + "".join(
        f"{TEXT + 0x100 * i + 4:x} T {name}\n" for i, name in enumerate(KERNEL_FUNCTIONS)))
    path = make_recording(folder / name, "\n".join([
        "arch value=x86_64", *events, "comm pid=1 name=app", "comm pid=1 tid=2 name=idler",
        "mmap start=0x10000 size=0x1000 path=//anon",
        f"mmap pid=-1 mode=1 start={TEXT} size=0x1000 offset={TEXT} path=[kernel.kallsyms]_text",
        *records, ""]))
    return ["-i", path, "--symfs", folder, "--kallsyms", folder / "kallsyms"]


def own(folder, running=100, wait=800, flags=1 << 18, config="type=1 config=0", name="data"):
    """Thread 1 runs, is preempted for 40 ms and waits for a lock. Thread 2 only sleeps."""
    events = [f"event name=cpu {config} fields={FIELDS} flags={flags}",
              f"event name=offcpu-time type=1 config=10 fields={FIELDS | 1 << 9}"]
    end = START + (running + 40) * MS
    return recording(folder, events, [
        f"sample time={START + MS} period={MS} count=75 {chain('work', 'main')}",
        f"sample time={START + MS} period={MS} count=25 {chain('more_work', 'main')}",
        f"record type=78 words={SPANS},101,{1 << 32 | 1},{end},{running * MS},{40 * MS}",
        f"sample event=1 time={end + wait * MS} period={wait * MS} "
        + chain("schedule", "futex_wait", "take", "main"),
        f"sample event=1 tid=2 time={START + 2000 * MS} period={2000 * MS} "
        + chain("schedule", "do_nanosleep", "main")], name)


def folded(*words):
    lines = hotlens("export", "--wall", "--format", "folded", *words).stdout.splitlines()
    return {stack: int(length) / MS for stack, length in (line.rsplit(" ", 1) for line in lines)}


def by_kind(*words):
    text = hotlens("report", "--wall", "-q", "-t", ",", "-F", "period,wait", "-s", "wait",
                   "--no-children", "-g", "none", *words).stdout
    return {kind.strip(): int(period) / MS
            for period, kind in (line.split(",") for line in text.splitlines() if line)}


@pytest.mark.parametrize("config", ["type=1 config=0", "type=0 config=0"])
def test_time_on_the_cpu_is_divided_among_the_samples_of_any_event(tmp_path, config):
    assert folded(*own(tmp_path, running=200, config=config), "--tid", 1) == {
        "app;main;work": 150, "app;main;more_work": 50,
        "app;main;work;[waiting for a CPU]": 30, "app;main;more_work;[waiting for a CPU]": 10,
        "app;main;take;futex_wait;schedule;[lock]": 800}


@pytest.mark.parametrize("spans, delays", [
    # Each is: blocked before it, running, runnable, the function of its samples.
    ([(0, 2, 90, "work"), (500, 8, 0, "more_work")], {"app;main;work": 90}),
    ([(0, 2, 10, "work"), (0, 0, 80, None), (500, 8, 4, "more_work")],
     {"app;main;work": 90, "app;main;more_work": 4}),
    ([(0, 2, 0, "work"), (500, 0, 80, None), (0, 8, 4, "more_work")], {"app;main;more_work": 84}),
    ([(0, 30, 0, "work"), (500, 0, 80, None), (500, 8, 0, "more_work"), (500, 0, 7, None)],
     {"app": 87})])
def test_waiting_for_a_cpu_never_goes_to_samples_beyond_a_wait(tmp_path, spans, delays):
    records, time = [], START
    for blocked, running, runnable, function in spans:
        time += (blocked + running + runnable) * MS
        if function:
            records += [f"sample time={time - MS} period={running * MS} {chain(function, 'main')}"]
        records += [f"record type=78 words={SPANS},101,{1 << 32 | 1},{time},{running * MS},"
                    f"{runnable * MS}"]
    stacks = folded(*recording(tmp_path, [
        f"event name=cpu type=1 config=0 fields={FIELDS} flags={1 << 18}",
        f"event name=offcpu-time type=1 config=10 fields={FIELDS | 1 << 9}"], records))
    assert {stack.rsplit(";", 1)[0]: length for stack, length in stacks.items()
            if stack.endswith("[waiting for a CPU]")} == delays
    assert sum(stacks.values()) == sum(span[1] + span[2] for span in spans)


def test_time_in_a_kernel_that_is_not_sampled_has_a_frame(tmp_path):
    much = folded(*own(tmp_path, running=400, flags=1 << 18 | 1 << 5))
    assert (much["app;[in the kernel]"], much["app;main;work"]) == (300, 75)
    little = folded(*own(tmp_path, running=104, flags=1 << 18 | 1 << 5))
    assert (little["app;main;work;[in the kernel]"], little["app;main;work"]) == (3, 75)


def test_a_wait_is_cut_at_the_ends_of_the_selected_time(tmp_path):
    assert by_kind(*own(tmp_path), "--time", "1.5,1.7") == pytest.approx(
        {"lock": 200, "sleep": 200}, abs=0.001)


def test_recordings_are_merged(tmp_path):
    other = own(tmp_path, wait=100, name="other")[:2]
    assert by_kind(*own(tmp_path), *other) == {
        "running": 200, "waiting for a CPU": 80, "lock": 900, "sleep": 4000}


def test_a_report_opens_on_the_threads_that_worked(tmp_path):
    words = ["report", "--wall", *own(tmp_path, wait=1860)]
    text = hotlens(*words).stdout
    assert "#  93.0%    1.86 s  lock            take < main\n" in text
    assert "#    0.100 s    0.040 s    1.860 s  1 app\n" in text
    assert "#    0.000 s    0.000 s    2.000 s  1 idle" in text and "[sleep]" not in text
    for more in ["--idle-threads"], ["--tid", 2], ["-s", "sym"], ["--json"]:
        assert "[sleep]" in hotlens(*words, *more).stdout


def test_waits_without_named_callers_are_told_apart_by_their_binaries(tmp_path):
    records = []
    for i, name in enumerate(["gzip", "sort"], 1):
        records += [f"mmap start={i << 20} size=0x1000 path=/bin/{name}",
                    f"sample event=1 time={START + i * 1000 * MS} period={i * 250 * MS} "
                    f"ip={TEXT + 0x408} mode=1 chain={KERNEL},{TEXT + 0x408},{USER},{i << 20 | 8}"]
    text = hotlens("report", "--wall", *recording(tmp_path, [
        f"event name=cpu type=1 config=0 fields={FIELDS} flags={1 << 18}",
        f"event name=offcpu-time type=1 config=10 fields={FIELDS | 1 << 9}"], records)).stdout
    assert "0.50 s  pipe or socket  [sort]\n" in text and "0.25 s  pipe or socket  [gzip]\n" in text


@pytest.mark.parametrize("command", [["export", "--format", "folded"], ["html", "-o", "-"]])
def test_exports_and_pages_leave_out_idle_threads(tmp_path, command):
    words = [*command, *own(tmp_path, wait=1860)]
    assert "1 of 2 threads is idle, and left out" in hotlens(*words, "--wall").stderr
    for more in ["--idle-threads"], ["--tid", 2]:
        assert "left out" not in hotlens(*words, "--wall", *more).stderr
    assert "needs --wall" in hotlens(*words, "--idle-threads", status=1).stderr


def test_an_export_has_the_stacks_of_idle_threads_only_on_request(tmp_path):
    words = own(tmp_path, wait=1860)
    assert sum(folded(*words).values()) == 2000
    assert sum(folded(*words, "--idle-threads").values()) == 4000


def test_a_page_that_compares_runs_keeps_idle_threads(tmp_path):
    old, new = own(tmp_path, wait=60, name="old"), own(tmp_path, wait=1860)
    assert "left out" not in hotlens("html", "--wall", "-o", "-", "--baseline", old[1], *new).stderr


def test_a_plain_diff_shows_waits_as_time(tmp_path):
    old, new = own(tmp_path, name="old"), own(tmp_path, wait=1200, name="new")
    assert "# Total: 2.80s -> 3.20s" in hotlens("diff", old[1], *new[1:]).stdout


def test_no_thread_is_idle_if_those_that_worked_lived_only_briefly(tmp_path):
    text = hotlens("report", "--wall", *own(tmp_path, wait=60)).stdout
    assert "#  90.9%    2.00 s  sleep" in text and "left out" not in text


@pytest.mark.parametrize("count, are_idle", [(10, True), (100, False)])
def test_no_thread_is_idle_if_the_work_of_many_adds_up(tmp_path, count, are_idle):
    events = [f"event name=offcpu-time type=1 config=10 fields={FIELDS | 1 << 9}"]
    spans = [f"record type=78 words={SPANS},101,{1 << 32 | tid},{START},{running * MS},0"
             for tid, running in enumerate([100] + [1] * count, 1)]
    wait = f"sample time={START + MS} period={MS} " + chain("schedule", "futex_wait", "main")
    text = hotlens("report", "--wall", *recording(tmp_path, events, [*spans, wait])).stdout
    assert ("idle, and left out" in text) == are_idle


def test_a_thread_that_was_found_woken_counts_as_runnable(tmp_path):
    events = [f"event name=offcpu-time type=1 config=10 fields={FIELDS | 1 << 9}"]
    waits = [f"record type=9 misc=2 words=100,0,{1 << 32 | 1},{START},{kind},{length * MS},0"
             for kind, length in ((7, 30), (1, 50))]
    text = hotlens("report", "--wall", *recording(tmp_path, events, waits)).stdout
    assert "#    0.000 s    0.030 s    0.050 s  1 app\n" in text


def test_diff_takes_the_length_of_a_wait_as_exact(tmp_path):
    old, new = own(tmp_path, name="old"), own(tmp_path, wait=1200, name="new")
    words = ["diff", "--wall", old[1], *new[1:]]
    table, = json.loads(hotlens(*words, "--json").stdout)["tables"]
    change, = next(row for row in table["rows"] if row["keys"]["symbol"] == "[lock]")["changes"]
    assert (change["change"], change["verdict"]) == (400 * MS, "firm")
    assert "# Total: 2.94s -> 3.34s" in hotlens(*words).stdout


@pytest.mark.parametrize("switch", ["name=context-switches type=1 config=3",
                                    "name=sched:sched_switch type=2 config=300"])
def test_waits_are_derived_from_the_switches_that_others_record(tmp_path, switch):
    events = [f"event name=cpu-clock type=1 config=0 fields={FIELDS} flags={1 << 18 | 1 << 26}",
              f"event {switch} fields={FIELDS}"]
    waits = [("lock", ["futex_wait"]), ("sleep", ["do_nanosleep"]), ("disk", ["io_schedule"]),
             ("pipe or socket", ["pipe_read"]), ("child", ["kernel_wait4"]),
             ("page fault", ["io_schedule", "exc_page_fault"]), ("other wait", ["something_new"]),
             ("waiting for a CPU", [])]
    records, time, expected = [], START, collections.Counter()
    for length, (kind, frames) in enumerate(waits, 2):
        misc = OUT if frames else OUT | PREEMPT
        records += [f"record type=14 time={time}",
                    f"sample time={time + 1} period=7 {chain('work', 'main')}",
                    f"sample event=1 time={time + MS - 1} {chain('schedule', *frames, 'main')}",
                    f"record type=14 misc={misc} time={time + MS}"]
        time += (1 + length) * MS
        expected.update({kind: length, "running": 1})
    records += [f"record type=14 time={time}", f"exit pid=1 time={time}"]
    # The buffers of several CPUs put records out of order.
    assert by_kind(*recording(tmp_path, events, records[::-1])) == expected


def test_simpleperf_names_its_switch_event_among_its_own_facts(tmp_path):
    facts = b"app\0x\0event_type_info\0odd\ncpu-clock,1,91\nsched:sched_switch,2,91\0"
    words = [int.from_bytes(facts[at:at + 4], "little") for at in range(0, len(facts), 4)]
    events = [f"feature id=129 words={','.join(map(str, words))}",
              f"event name=unnamed type=2 config=91 fields={FIELDS} flags={1 << 18 | 1 << 26}"]
    options = recording(tmp_path, events, [
        f"sample time={START} {chain('take', 'main')}", f"record type=14 misc={OUT} time={START}",
        f"record type=14 time={START + MS}"])
    # simpleperf has no section of names, so this one becomes a section that is not read.
    content = bytearray(options[1].read_bytes())
    features = int.from_bytes(content[72:104], "little")
    assert features >> 12 & 3 == 1
    content[72:104] = (features ^ 3 << 12).to_bytes(32, "little")
    options[1].write_bytes(content)
    assert folded(*options) == {"app;main;take;[other wait]": 1}


def storm(folder, seed):
    """Three threads move between two CPUs. Returns the options, and each thread's time by kind."""
    chance = random.Random(seed)
    events = [f"event name=cpu-clock type=1 config=0 fields={FIELDS} flags={1 << 18 | 1 << 26}",
              f"event name=context-switches type=1 config=3 fields={FIELDS}"]
    kinds = {"lock": "futex_wait", "disk": "io_schedule", "other wait": None}
    buffers, expected = collections.defaultdict(list), collections.defaultdict(collections.Counter)
    for tid in 1, 2, 3:
        time = START
        for _ in range(600):
            kind, running = chance.choice(list(kinds)), chance.randrange(1000, 9000)
            wait = chance.randrange(1, 3 * MS if chance.random() < 0.02 else 20000)
            buffer, end = buffers[time // MS, chance.randrange(2)], time + running
            buffer += [(time, f"record type=14 tid={tid}"),
                       (end, f"record type=14 misc={OUT} tid={tid}")]
            if kinds[kind]:
                buffer.append((end - 5, f"sample event=1 tid={tid} {chain(kinds[kind], 'main')}"))
            expected[tid].update({kind: wait, "running": running})
            time = end + wait
        buffers[time // MS, 0] += [(time, f"record type=14 tid={tid}"),
                                   (time + 1, f"exit pid=1 tid={tid}")]
        expected[tid]["running"] += 1
    return recording(folder, events, [f"{text} time={time}" for key in sorted(buffers)
                                      for time, text in sorted(buffers[key])]), expected


@pytest.mark.parametrize("seed", range(2))
def test_a_storm_of_switches_is_exact_with_any_number_of_threads(tmp_path, seed):
    words, expected = storm(tmp_path, seed)
    for tid, lengths in expected.items():
        assert by_kind(*words, "--tid", tid) == {kind: ns / MS for kind, ns in lengths.items()}
    assert len({hotlens("report", "--wall", "-n", "-s", "time,tid,wait", "--time-quantum", "1ms",
                        "--jobs", jobs, *words).stdout for jobs in (1, 4)}) == 1


def test_waits_at_one_place_keep_the_name_that_their_thread_had(tmp_path):
    events = [f"event name=cs type=1 config=3 fields={FIELDS} flags={1 << 18 | 1 << 26}"]
    records = []
    for name, start, end in ("first", 0, 100), ("second", 100, 300):
        records += [f"record type=14 time={START + start}",
                    f"comm pid=1 name={name} time={START + start + 1}",
                    f"sample time={START + start + 9} {chain('futex_wait', 'main')}",
                    f"record type=14 misc={OUT} time={START + start + 10}"]
    found = folded(*recording(tmp_path, events, [*records, f"exit pid=1 time={START + end}"]))
    assert found["first;main;futex_wait;[lock]"] == 90 / MS
    assert found["second;main;futex_wait;[lock]"] == 190 / MS


def test_a_recording_without_waits_is_refused(tmp_path):
    words = recording(tmp_path, ["event name=cpu-clock type=1 config=0"], ["sample ip=0x10008"])
    assert "record with --off-cpu" in hotlens("report", "--wall", *words, status=1).stderr
    assert "only with --wall" in hotlens("report", "-s", "wait", *words, status=1).stderr


def test_the_browser_switches_between_the_cpu_waiting_and_both(tmp_path):
    with Terminal("report", "--wall", *own(tmp_path)) as terminal:
        terminal.until(lambda screen: "take < main" in screen and "more_work" in screen)
        terminal.press("w", see="time on the CPU", lose="[lock]")
        terminal.press("w", see="[lock]")
        assert "time waiting" in terminal.screen()
        terminal.press("w", see="take < main", lose="time waiting")
