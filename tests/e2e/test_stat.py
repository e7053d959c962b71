"""hotlens stat, against perf's layouts and a program whose CPU time is known."""
import re
import signal
import time
from pathlib import Path

import pytest

from harness import HOTLENS, hotlens, newest_perf, run
from recording_support import need_root, started

pytestmark = pytest.mark.usefixtures("perf_events")


def fields(*words, **options):
    return [line.split(",")
            for line in hotlens("stat", "-x,", *words, **options).stderr.splitlines()
            if "," in line and not line.startswith("note")]


def shape(text):
    """The text with each number, and the space before it, reduced to its width."""
    text = re.sub(r"  \( \+- *[\d.]+% \)", "", text)  # left out where all runs agree
    text = re.sub(r"(?<=,)\d+|^\d+", "0", text, flags=re.M)
    return re.sub(r" *\d+", lambda number: "0" * len(number[0]), text)


@pytest.mark.parametrize("options", [
    "", "-r 3", "-x,", "-x, -r 2", "-a", "-a -A", "-C 0", "-a -A -x,",
])
def test_layout_is_perfs(options):
    need_root()
    words = ["stat", "-e", "task-clock,faults,{cs:u,minor-faults}", *options.split(), "true"]
    assert shape(hotlens(*words).stderr) == shape(run(newest_perf(), *words).stderr)


@pytest.mark.parametrize("options", [[], ["-x,"], ["-A"]])
def test_interval_layout_is_perfs(options):
    need_root()
    words = ["stat", "-a", "-e", "cpu-clock,cs", "-I", "50", "--interval-count", "1", *options]
    assert shape(hotlens(*words).stderr) == shape(run(newest_perf(), *words).stderr)


def test_counts_include_children(split):
    script = f"{split} 50; {split} 50; exit 3"
    clock, duration, user = fields("-e", "task-clock,duration_time,user_time", "sh", "-c", script,
                                   status=3)
    assert 95 < float(clock[0]) <= int(duration[0]) / 1e6 * 1.1 and int(user[0]) > 50e6
    assert float(fields("-i", "-e", "task-clock", "sh", "-c", script, status=3)[0][0]) < 50


def test_faults_match_perfs():
    words = ["stat", "-x,", "-e", "faults:u", "-r", "5", "true"]
    ours, theirs = (float(run(tool, *words).stderr.split(",")[0])
                    for tool in (HOTLENS, newest_perf()))
    assert abs(ours - theirs) < 5


def test_multiplexed_counts_are_scaled(machine):
    env = {**machine("intel"), "FAKE_COUNT": "1"}
    assert fields("-e", "cycles:u", "true", env=env)[0][:5] == ["4000", "", "cycles:u", "1000000",
                                                                "25.00"]
    assert fields("-e", "cycles:u", "--no-scale", "true", env=env)[0][0] == "1000"
    text = hotlens("stat", "true", env=env).stderr
    assert re.search(r" 4000 +instructions\S* +# +1.0 instructions  insn_per_cycle +\(25.00%\)",
                     text)


@pytest.mark.parametrize("modifier", ["u", "uI"])
def test_a_ratio_needs_both_events_to_count_the_same_code(machine, modifier):
    text = hotlens("stat", "-d", "-e", f"instructions:u,cpu-cycles:{modifier}", "true",
                   env={**machine("intel"), "FAKE_COUNT": "1"}).stderr
    assert ("insn_per_cycle" in text) == (modifier == "u")


@pytest.mark.parametrize("options", ["-n -e cs", "-n -d", "--append"])
def test_no_option_is_dropped(options):
    assert options.split()[0] in hotlens("stat", *options.split(), "true", status=1).stderr


def test_repeated_commands_get_the_callers_file_limit():
    script = f"ulimit -Sn 16; {HOTLENS} stat -r 2 -e {','.join(['cs'] * 20)} sh -c 'ulimit -Sn'"
    assert run("sh", "-c", script).stdout == "16\n16\n"


def test_unsupported_events_leave_the_rest(machine):
    rows = fields("-e", "{cycles,faults},branches", "true",
                  env={**machine("intel"), "FAKE_REFUSAL": "2"})
    assert rows[0][0] == rows[2][0] == "<not supported>" and int(rows[1][0]) > 0


def test_intervals_of_a_running_process(split):
    with started(split, 60000, "thread") as process:
        process.stdout.readline()
        began = time.monotonic()
        rows = fields("-e", "task-clock", "-I", 50, "--interval-count", 3, "-p", process.pid)
        assert len(rows) == 3 and 0.15 <= float(rows[2][0])
        milliseconds = sum(float(row[1]) for row in rows if row[1][0] != "<")
        # A row's time is not a bound, since the counter is read a moment apart from the clock.
        assert 0 < milliseconds <= 1000 * (time.monotonic() - began)
        with started(HOTLENS, "stat", "-I", 20, "-x,", "-e", "cs", "-p", process.pid) as counter:
            counter.stderr.readline()
            process.stdin.close()
            assert counter.wait(60) == 0


def test_interrupt_prints_the_counts():
    with started(HOTLENS, "stat", "sh", "-c", "echo; exec sleep 60") as counter:
        counter.stdout.readline()
        counter.send_signal(signal.SIGINT)
        assert "page-faults" in counter.stderr.read()


def test_output_file_and_timeout():
    for extra in [], ["--append"]:
        hotlens("stat", "-o", "counts", *extra, "--timeout", 20, "-e", "cs", "sleep", 600)
    assert Path("counts").read_text().count("seconds time elapsed") == 2


@pytest.mark.parametrize("words", ["-M IPC", "--topdown", "--metric-only"])
def test_vendor_metrics_are_refused_by_name(words):
    assert "vendor metrics" in hotlens("stat", *words.split(), "true", status=129).stderr


def test_no_event_name_holds_the_separator():
    assert fields("-e", "software/config=1,config1=0/u", "true")[0][2] == (
        "software/config=1.config1=0/u")
