"""A run ends when its command does, however busy the recorder or the machine is."""
import os
import re
import subprocess
import time

import pytest

from harness import HOTLENS, can_record, hotlens, timed_shapes

STALL = 1.0


@pytest.fixture(autouse=True)
def recordable():
    if not can_record():
        pytest.skip("nothing can be recorded here")


def stalled(tmp_path, words, end):
    """Records into a pipe that is read only well after `end` has returned.

    Returns the elapsed time and the time of the last sample, each less what the test saw.
    """
    start = time.monotonic()
    with subprocess.Popen([HOTLENS, "record", "-g", "-N", "--keep-stack-copies", "-e", "cpu-clock",
                           "-o", "-", *map(str, words)],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        end(recorder)
        ended = time.monotonic()
        time.sleep(STALL)
        data, said = recorder.communicate(timeout=120)
    (tmp_path / "data").write_bytes(data)
    times = hotlens("script", "-i", tmp_path / "data", "-G", "-F", "time").stdout
    elapsed = float(re.search(rb"; (\S+) s elapsed", said)[1])
    return elapsed - (ended - start), max(map(float, re.findall(r"[\d.]+", times))) - ended


@pytest.mark.parametrize("attached", [False, True])
def test_a_busy_recorder_does_not_lengthen_the_run(tmp_path, attached):
    work = " ".join(map(str, timed_shapes(tmp_path, milliseconds=60)))
    os.mkfifo(done := tmp_path / "done")
    with subprocess.Popen(["sh", "-c", "while :; do :; done" if attached else ":"]) as other:
        try:
            words = ["-p", other.pid] if attached else []
            late = stalled(tmp_path, [*words, "sh", "-c", f"{work} >/dev/null; echo >{done}"],
                           lambda _: done.read_text())
        finally:
            other.kill()
    assert max(late) < STALL / 2


def test_waiting_for_a_cpu_is_not_the_programs_waiting(tmp_path):
    """Three processes share one CPU with the watched one, which never sleeps."""
    cpu = str(min(os.sched_getaffinity(0)))
    loop = ["taskset", "-c", cpu, "sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(loop) for _ in range(4)]
    try:
        said = hotlens("record", "-N", "-o", tmp_path / "data", "-p", loops[0].pid, "sleep", 0.6)
    finally:
        for process in loops:
            process.kill()
            process.wait()
    assert "s elapsed" in said.stderr and "spent waiting" not in said.stderr
