"""stat's rows for parts of a machine, its JSON, and the commands and channel around a run."""
import json
import os
import sys
from pathlib import Path

import pytest
from harness import HOTLENS, hotlens, newest_perf, run
from recording_support import need_root, perf_events, started  # noqa: F401

pytestmark = pytest.mark.usefixtures("perf_events")


def objects(*words, program=HOTLENS):
    return [json.loads(line) for line in run(program, "stat", "-j", *words).stderr.splitlines()]


@pytest.mark.parametrize("words", ["", "-r 2", "-I 1000 --summary", "-a -A", "-a --per-core",
                                   "-a --per-die", "-a --per-socket", "-a --per-node",
                                   "-a --per-cache", "-a --per-cache=L2"])
def test_json_has_the_members_and_parts_of_perf(words):
    need_root()
    line = [*words.split(), "-e", "cpu-clock,page-faults", "true"]
    varying = {"counter-value", "event-runtime", "interval", "variance", "pcnt-running"}
    ours, theirs = ([[(key, type(value) is str if key in varying else value)
                      for key, value in row.items()] for row in objects(*line, program=program)]
                    for program in (HOTLENS, newest_perf()))
    assert ours == theirs


def test_a_socket_sums_its_cpus():
    need_root()
    done = hotlens("stat", "-v", "-x,", "-a", "--per-socket", "-e", "context-switches", "true")
    readings = [int(line.split()[1]) for line in done.stderr.splitlines() if ": " in line]
    rows = [line.split(",") for line in done.stderr.splitlines() if line.startswith("S")]
    assert sum(int(row[1]) for row in rows) == len(readings) == os.cpu_count()
    assert sum(int(row[2]) for row in rows) == sum(readings) > 0


def test_every_row_names_its_part():
    need_root()
    rows = objects("-a", "-A", "-e", "cpu-clock,duration_time,branch-misses", "true")
    cpus = [row["cpu"] for row in rows if row["event"] == "cpu-clock"]
    assert [row["cpu"] for row in rows] == [*cpus, cpus[0], *cpus]


def test_each_thread_has_a_row():
    code = ("import sys, threading\n"
            "def spin():\n    print(threading.get_native_id(), flush=True)\n    while True: pass\n"
            "threading.Thread(target=spin, daemon=True).start(); sys.stdin.read()")
    with started(sys.executable, "-c", code) as process:
        busy = int(process.stdout.readline())
        rows = objects("--per-thread", "-e", "task-clock:u", "-p", process.pid, "sleep", "0.2")
    times = {int(row["thread"].split("-")[-1]): row["event-runtime"] for row in rows}
    assert set(times) == {process.pid, busy} and times[busy] > times[process.pid]


def test_the_summary_is_the_sum_of_the_intervals():
    words = ["-I", 10, "--summary", "-e", "page-faults:u", "sh", "-c", "sleep 0.03; ls >/dev/null"]
    *intervals, summary = objects(*words)
    counts = [float(row["counter-value"]) for row in intervals if row["event-runtime"]]
    assert "interval" not in summary and float(summary["counter-value"]) == sum(counts) > 0
    assert "\nsummary," in hotlens("stat", "-x,", *words).stderr
    assert "summary" not in hotlens("stat", "-x,", "--no-csv-summary", *words).stderr


def test_the_table_lists_the_runs_of_the_mean():
    text = hotlens("stat", "-n", "-r", 3, "--table", "true").stderr
    runs = [float(line.split()[0]) for line in text.splitlines() if line.endswith("#")]
    mean = float(text.split("Final result:")[1].split()[0])
    assert len(runs) == 3 and sum(runs) / 3 == pytest.approx(mean, abs=1e-8)


def test_commands_run_around_each_run():
    words = ["stat", "-n", "-r", 2, "--pre", "echo a", "--post", "echo c", "echo", "b"]
    assert hotlens(*words).stdout.split() == list("abcabc")
    failed = hotlens("stat", "-n", "--pre", "exit 3", "echo", "b", status=1)
    assert not failed.stdout and "--pre ended with status 3" in failed.stderr
    failed = hotlens("stat", "-n", "-r", 2, "--post", "exit 3", "echo", "b", status=1)
    assert failed.stdout == "b\n" and "time elapsed" in failed.stderr


TOUCH_PAGES = """
import mmap, os
control, ack = os.open("control", os.O_WRONLY), os.open("ack", os.O_RDONLY)
def say(text):
    os.write(control, text)
    assert os.read(ack, 5) == b"ack\\n\\0"
def touch(count):
    pages = mmap.mmap(-1, count * mmap.PAGESIZE)
    for page in range(count):
        pages[page * mmap.PAGESIZE] = 1
touch(2000); say(b"ping\\n"); say(b"enable%s\\n"); touch(500); say(b"disable\\r\\n"); touch(2000)
"""


@pytest.mark.parametrize("name", ["", " page-faults:u"])
def test_the_control_channel_limits_counting_to_one_part(name):
    os.mkfifo("control")
    os.mkfifo("ack")
    faults, clock = objects("-D", -1, "--control", "fifo:control,ack", "-e",
                            "page-faults:u,task-clock:u", sys.executable, "-c", TOUCH_PAGES % name)
    assert 500 <= float(faults["counter-value"]) < 1000
    assert (clock["counter-value"] == "<not counted>") == bool(name)


@pytest.mark.parametrize("words, message", [
    ("--control fifo:absent", "cannot open absent"), ("--control fd:77", "not an open descriptor"),
    ("--control fifo:.", "not a FIFO"), ("--control x", "neither fifo:"), ("-D -1", "--control"),
    ("--table", "needs -r"), ("--per-core", "needs -a"), ("--per-thread", "needs -p"),
])
def test_mistakes_are_named(words, message):
    assert message in hotlens("stat", *words.split(), "true", status=1).stderr


def test_the_end_of_a_long_control_line_is_no_command():
    Path("commands").write_text("x" * 255 + "enable\n")
    line = f'"{HOTLENS}" stat -D -1 --control fd:7 -e page-faults:u sleep 0.1 7<commands'
    done = run("sh", "-c", line)
    assert "<not counted>" in done.stderr
