"""Attaching to what already runs: threads that start meanwhile, pid namespaces and BPF programs."""
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import HOTLENS, build, hotlens, need, run
from recording_support import TOOLS, need_root, perfs, started, symbol_counts

pytestmark = pytest.mark.usefixtures("perf_events")

# LeakSanitizer looks for its own threads in /proc, and so fails where that is an outer one.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0"}


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    return build(TOOLS / "thread_starter.c", tmp_path_factory.mktemp("starter") / "starter",
                 "-O1", "-pthread", "-no-pie")


def watch(starter, shape, idle, *words):
    """The command tells the process to work. Gives the threads that did, and the messages."""
    with started(starter, shape, idle) as process:
        assert process.stdout.readline() == "ready\n"
        pipe = process.stdin.fileno()
        done = hotlens(*words, "-p", process.pid, "--", "sh", "-c",
                       f"echo >/dev/fd/{pipe}; exec sleep 100", pass_fds=[pipe])
        return process.stdout.read().split(), done.stderr


@pytest.mark.parametrize("events", ["cpu-clock:u", "{cpu-clock,task-clock}:u"])
@pytest.mark.parametrize("shape, idle", [("pool", 500), ("relay", 0), ("relay", 500)])
def test_each_thread_is_sampled_once(starter, shape, idle, events):
    workers, said = watch(starter, shape, idle, "record", "-N", "-o", "data", "-c", 250000,
                          "-e", events)
    assert workers and "missed" not in said
    text = hotlens("script", "-i", "data", "-F", "tid,ip,sym").stdout
    assert set(re.findall(r"(\d+) +\w+ work$", text, re.M)) == set(workers)
    # Each copy of the first event would tell of a thread's end.
    text = hotlens("script", "-i", "data", "-F", "tid", "--show-task-events").stdout
    ends = Counter(re.findall(r"EXIT\(\d+:(\d+)\)", text))
    assert set(ends.values()) == {1} and len(set(workers) - set(ends)) <= 1


@pytest.mark.parametrize("shape", ["pool", "relay"])
def test_each_thread_is_counted_once(starter, shape):
    address = re.search(r"(\w+) t work$", run(need("nm"), starter).stdout, re.M)[1]
    event = f"mem:0x{address}:x"
    if hotlens("stat", "-e", event, "true", status=None).returncode:
        pytest.skip("this needs hardware breakpoints")
    workers, said = watch(starter, shape, 500, "stat", "-x,", "-e", f"{{cs,{event}}}:u")
    assert workers and said.splitlines()[-1].split(",")[0] == str(len(workers))
    assert "missed" not in said


@pytest.mark.parametrize("target", ["-p $!", "-t $tid", "-u 0", "-a"])
def test_a_pid_namespace_with_an_outer_proc(split, target):
    if run(need("unshare"), "-pf", "true", status=None).returncode:
        pytest.skip("this needs the right to make a pid namespace")
    # Other tests' processes may fill most of the file, and their programs may be damaged.
    size, status = ("150K", None) if target in ("-u 0", "-a") else ("30K", 0)
    run("unshare", "-pf", "sh", "-c", f"""mkfifo in out; {split} 60000 thread <>in >out &
        read tid <out
        {HOTLENS} record -N -o data -e cpu-clock:u --max-size {size} {target}""",
        env=NO_LEAK_CHECK)
    rows = hotlens("report", "-i", "data", "--stdio", "-s", "comm,sym", status=status).stdout
    assert re.search(r"three_to_one +\[\.\] heavy", rows)


def test_a_reader_finds_a_process_behind_an_outer_proc(split):
    if run(need("unshare"), "-pf", "true", status=None).returncode:
        pytest.skip("this needs the right to make a pid namespace")
    done = run("unshare", "-pf", "sh", "-c", f"""mkfifo in out; cp {split} mine
        ./mine 60000 thread <>in >out &
        read tid <out
        {HOTLENS} record -N -o data -e cpu-clock:u --max-size 30K -p $!
        kill -STOP $!; rm mine
        {HOTLENS} report -i data --stdio""", env=NO_LEAK_CHECK)
    assert "[.] heavy" in done.stdout


def test_bpf_programs_that_were_loaded_before(tmp_path):
    need_root()
    with started(build(TOOLS / "run_bpf.c", tmp_path / "run_bpf")) as process:
        if process.stdout.readline() != "loaded\n" or \
                "_squares" not in Path("/proc/kallsyms").read_text():
            pytest.skip("this needs BPF programs in kallsyms")
        options = ["-e", "cpu-clock", "-p", process.pid]
        hotlens("record", "-N", "-o", "data", "--max-size", "30K", *options)
        live = hotlens("top", "--stdio", "-d", "1", "--iterations", "1", *options).stdout
    assert re.search(r"bpf_prog_\w+_squares", live)
    for reader in [HOTLENS, *perfs()]:
        counts = symbol_counts(reader, quiet=False)
        name = max(counts, key=counts.get)
        assert name.endswith("_squares") and counts[name] > 300
