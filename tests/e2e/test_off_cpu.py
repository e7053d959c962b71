"""record --off-cpu and top --off-cpu, on a program that measures its own waits."""
import collections
import re
import time
from pathlib import Path

import pytest

from harness import DATA, build, hotlens, run
from recording_support import perf_events, perfs, record, started  # noqa: F401

pytestmark = [pytest.mark.usefixtures("perf_events"), pytest.mark.slow]
KINDS = dict(nap="sleep", nap_under_alloca="sleep", take_lock="lock", read_pipe="pipe or socket",
             read_socket="pipe or socket", await_child="child", touch_page="page fault")
# Without the kernel, stacks come from /proc, as they do for a user without privileges.
SOURCES = pytest.mark.parametrize("source", [[], ["--all-user"]], ids=["samples", "proc"])


@pytest.fixture(scope="module", params=["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def waits(request, tmp_path_factory):
    return build(DATA / "waits.c", tmp_path_factory.mktemp("waits") / "waits", "-pthread",
                 request.param)


def stacks():
    lines = hotlens("export", "-i", "data", "--wall", "--idle-threads",
                    "--format", "folded").stdout.splitlines()
    return [(stack.split(";"), int(length))
            for stack, length in (line.rsplit(" ", 1) for line in lines)]


def kinds_under(found, function):
    lengths = collections.Counter()
    for frames, length in found:
        if function in frames and frames[frames.index(function) - 1] == "main":
            lengths[frames[-1].strip("[]")] += length
    return lengths


def is_asleep(pid):
    return Path(f"/proc/{pid}/stat").read_text().split()[1:3] == ["(sleep)", "S"]


@SOURCES
def test_each_kind_of_wait_has_its_stack_and_length(waits, source):
    printed = record("--off-cpu", "-N", *source, waits, 150).stdout
    truth = {name: int(length) for name, length in map(str.split, printed.splitlines())}
    found = stacks()
    for function in KINDS.keys() & truth.keys():
        length = kinds_under(found, function)[KINDS[function]]
        # The rest of the call is a wait for a CPU, if the machine is busy.
        assert 0.5 * truth[function] < length <= truth[function], function
    assert not {"lock", "sleep", "child"} & kinds_under(found, "sync_file").keys()
    assert sum(kinds_under(found, "compute").values()) > 0.5 * truth["compute"]


@SOURCES
def test_a_thread_that_never_wakes_counts_for_the_whole_recording(source):
    with started("sleep", 1000) as sleeper:
        while not is_asleep(sleeper.pid):
            time.sleep(0.01)
        said = record("--off-cpu", "-N", *source, "-p", sleeper.pid, "sleep", 0.3).stderr
        screen = hotlens("top", "--off-cpu", "-p", sleeper.pid, "-d", 0.5, "--iterations", 1).stdout
    (frames, length), = stacks()
    assert frames[-1] == "[sleep]" and any("nanosleep" in frame for frame in frames)
    assert length / 1e9 >= float(re.search(r"(\S+) s elapsed", said)[1]) - 0.01 >= 0.29
    assert "[sleep]" in screen


def test_a_storm_of_switches_adds_up_and_leaves_a_small_file(waits):
    printed = record("--off-cpu", "-N", "-F", 100, waits, "pass", 3000).stdout
    # Each of the two threads lives for all of that time.
    assert sum(length for _, length in stacks()) >= 1.98 * int(printed.split()[1])
    assert len(re.findall("offcpu-time", hotlens("script", "-i", "data").stdout)) < 3000


def test_a_thread_that_calls_exec_does_not_run_on_under_its_former_number(tmp_path):
    source = tmp_path / "exec.c"
    source.write_text("""
        #include <pthread.h>
        #include <unistd.h>
        static void *become(void *none) { execlp("sleep", "sleep", "0.5", none); return none; }
        int main(void) { pthread_t t; pthread_create(&t, 0, become, 0); return pause(); }""")
    record("--off-cpu", "-N", build(source, tmp_path / "exec", "-pthread"))
    running = [length for frames, length in stacks()
               if frames[-1] in ("[in the kernel]", "[not sampled]") or frames[-1][0] != "["]
    assert sum(running) < 0.25e9 < sum(length for _, length in stacks())


def test_perf_reads_the_waits():
    record("--off-cpu", "--off-cpu-thresh", 50, "-N", "sleep", 0.2)
    for perf in perfs():
        done = run(perf, "script", "-i", "data", "-F", "period,event")
        assert max(map(int, re.findall(r"(\d+) +offcpu-time", done.stdout))) > 1.9e8
        assert "order" not in done.stderr


@pytest.mark.parametrize("option", [["-C", 0], ["-D", 5], ["--no-clockid"], ["--overwrite"]])
def test_what_would_give_wrong_waits_is_refused(option):
    assert "--off-cpu cannot be used with" in record("--off-cpu", *option, "true", status=1).stderr


def test_annotate_speaks_of_time_and_not_of_a_rate(waits):
    record("--off-cpu", "-N", waits, 20)
    result = hotlens("annotate", "-i", "data", "--wall", "--stdio2", "main")
    assert "'wall-time', Event count" in result.stdout and "has no samples" not in result.stderr


def test_a_stack_passes_a_main_whose_prologue_comes_late(tmp_path):
    (tmp_path / "late.c").write_text("""#include <unistd.h>
        int main(int count, char **words) {
            if (count > 5)
                return 1;
            for (int i = 0; i < count + 2; i++)
                usleep(30000 + words[0][i]);
            return 0;
        }""")
    late = build(tmp_path / "late.c", tmp_path / "late", "-O2", "-fno-omit-frame-pointer")
    record("--off-cpu", "-N", "--all-user", late)
    sleeps = [frames for frames, _ in stacks() if "main" in frames and frames[-1] == "[sleep]"]
    assert sleeps and all("_start" in frames for frames in sleeps)
