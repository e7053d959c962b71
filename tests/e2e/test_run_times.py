"""The elapsed, user and system time of a recorded run: its line, its notes and diff's gate."""
import json
import re

import pytest

from harness import can_record, hotlens, make_recording, need, newest_perf, run

RUN_TIMES = 0x4e55524c48
MS = 10**6


def timed(path, elapsed, user=200, system=0, runnable=0, scope=0, flags=""):
    """A recording of 200 ms of samples, whose run took these milliseconds."""
    words = [RUN_TIMES, 100, scope, elapsed * MS, user * MS, system * MS, runnable * MS]
    return make_recording(path, f"""event name=cpu-clock type=1 config=0 {flags}
        sample ip=0x1000 period=50000 count=4000
        record type=78 words={",".join(map(str, words))}\n""")


@pytest.mark.parametrize("times, note", [
    (dict(elapsed=2000), "90% of the run's 2.00 s was spent waiting.*--off-cpu"),
    (dict(elapsed=2000, system=1800, flags=f"flags={1 << 5}"), "90% .* in the kernel"),
    (dict(elapsed=2000, system=1800), None),
    (dict(elapsed=2000, runnable=1700), None),
    (dict(elapsed=2000, runnable=400), "70% of the run"),
    (dict(elapsed=2000, scope=2), None),
    (dict(elapsed=210), None),
])
def test_a_report_says_when_it_misses_most_of_the_run(tmp_path, times, note):
    said = hotlens("report", "-i", timed(tmp_path / "data", **times)).stderr
    assert re.search(note, said) if note else "of the run" not in said


def test_the_gate_judges_elapsed_time(tmp_path):
    def runs(name, elapsed):
        return [timed(tmp_path / f"{name}{i}", elapsed + i) for i in range(3)]
    old, same, slow = runs("old", 210), runs("same", 211), runs("slow", 1200)
    hotlens("diff", "--fail-above", 20, *old, "--vs", *same)
    done = hotlens("diff", "--fail-above", 20, *old, "--vs", *slow, status=2)
    assert "more than 20%: the elapsed time: 211.0ms -> 1.20s" in done.stderr
    assert "# Elapsed time of an average run: 211.0ms -> 1.20s" in done.stdout
    hotlens("diff", "--fail-above", 20, "--event", "cpu-clock", *old, "--vs", *slow)
    change, = json.loads(hotlens("diff", "--json", *old, "--vs", *slow).stdout)["elapsed"]
    assert change["change"] == pytest.approx(990 * MS)


@pytest.mark.parametrize("perf", [lambda: need("perf"), newest_perf], ids=["perf", "newest"])
@pytest.mark.parametrize("piped", [False, True])
def test_record_stores_the_times_where_perf_skips_them(tmp_path, perf, piped):
    if not can_record():
        pytest.skip("nothing can be recorded here")
    reader, path = perf(), tmp_path / "data"
    done = hotlens("record", "-N", "-o", "-" if piped else path, "sleep", 0.2, input=b"")
    found = re.search(rb"; (\S+) s elapsed, (\S+) s user, \S+ s system \]\n$", done.stderr)
    assert float(found[1]) >= 0.2 > float(found[2])
    stats = run(reader, "report", "--stats", "-i", "-" if piped else path, input=done.stdout)
    assert re.search(rb"EVENT_UPDATE events: +1\b", stats.stdout) and not stats.stderr
