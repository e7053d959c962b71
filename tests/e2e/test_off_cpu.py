"""record --off-cpu and top --off-cpu, on a program that measures its own waits."""
import collections
import os
import re
import resource
import shutil
import signal
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import DATA, HOTLENS, SANITIZERS, build, hotlens, need, run
from recording_support import (need_namespaces, need_root, own_user,  # noqa: F401
                               perf_events, perfs, record, started, wait_until)

pytestmark = [pytest.mark.usefixtures("perf_events"), pytest.mark.slow]
KINDS = dict(nap="sleep", nap_under_alloca="sleep", take_lock="lock", read_pipe="pipe or socket",
             read_socket="pipe or socket", await_child="child", touch_page="page fault")
# Without the kernel, stacks come from /proc, as they do for a user without privileges.
SOURCES = pytest.mark.parametrize("source", [[], ["--all-user"]], ids=["samples", "proc"])


@pytest.fixture(scope="module", params=["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def waits(request, tmp_path_factory):
    return build(DATA / "waits.c", tmp_path_factory.mktemp("waits") / "waits", "-pthread",
                 request.param)


def stacks(path="data"):
    lines = hotlens("export", "-i", path, "--wall", "--idle-threads",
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


@contextmanager
def sleeper():
    with started("sleep", 1000) as process:
        wait_until(lambda: is_asleep(process.pid))
        yield process.pid


@contextmanager
def steered(*words):
    """Gives a function that sends a command, and returns the times between which it was obeyed."""
    os.mkfifo("commands")
    os.mkfifo("answers")
    with started(HOTLENS, "record", "-o", "data", "--off-cpu", "-N", "--control",
                 "fifo:commands,answers", *words) as recorder:
        with open("commands", "w") as commands, open("answers", "rb", 0) as answers:
            def send(command):
                before = time.monotonic()
                print(command, file=commands, flush=True)
                assert answers.read(5) == b"ack\n\0"
                return before, time.monotonic()
            yield send
            recorder.send_signal(signal.SIGINT)
            recorder.wait()


def assert_lasts(path, *stretches):
    """The file has the time between each pair of commands. A switch is seen a moment late."""
    seconds = sum(length for _, length in stacks(path)) / 1e9
    assert sum(end[0] - start[1] for start, end in stretches) - 0.002 <= seconds
    assert seconds <= sum(end[1] - start[0] for start, end in stretches) + 0.002


@SOURCES
def test_each_kind_of_wait_has_its_stack_and_length(waits, source):
    printed = record("--off-cpu", "-N", *source, waits, 300).stdout
    truth = {name: int(length) for name, length in map(str.split, printed.splitlines())}
    found = stacks()
    for function in KINDS.keys() & truth.keys():
        length = kinds_under(found, function)[KINDS[function]]
        # A thread that comes late on a busy machine may find nothing left to wait for.
        blocked = truth[function] - truth[f"{function}.queued"]
        assert 0.5 * blocked - 5e6 < length <= truth[function], function
    assert not {"lock", "sleep", "child"} & kinds_under(found, "sync_file").keys()
    assert sum(kinds_under(found, "compute").values()) > 0.5 * truth["compute"]


@SOURCES
def test_a_thread_that_never_wakes_counts_for_the_whole_recording(source):
    with sleeper() as pid:
        said = record("--off-cpu", "-N", *source, "-p", pid, "sleep", 0.3).stderr
    (frames, length), = stacks()
    assert frames[-1] == "[sleep]" and any("nanosleep" in frame for frame in frames)
    assert length / 1e9 >= float(re.search(r"(\S+) s elapsed", said)[1]) - 0.01 >= 0.29


@SOURCES
@pytest.mark.parametrize("options", [[], ["-z"]])
def test_the_waits_of_a_killed_recorder_can_be_read(source, options):
    def export():
        return hotlens("export", "-i", "data", "--wall", "--idle-threads", "--format", "folded",
                       status=None)
    with started("sh", "-c", "while sleep 0.2; do :; done") as shell, started(
            HOTLENS, "record", "-o", "data", "--off-cpu", "-N", *source, *options,
            "-p", shell.pid):
        wait_until(lambda: time.sleep(0.1) or "[sleep]" in export().stdout)
    done = export()
    assert "[sleep]" in done.stdout and "is unfinished" in done.stderr


def test_every_thread_is_read_where_proc_is_of_an_outer_namespace(tmp_path):
    need_namespaces()
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 9):
        pytest.skip("this needs PIDFD_THREAD")
    (tmp_path / "second.c").write_text("""
        #include <pthread.h>
        #include <unistd.h>
        void *second(void *none) { sleep(1); return none; }
        int main(void) { pthread_t t; pthread_create(&t, 0, second, 0); pthread_join(t, 0); }""")
    run(need("unshare"), "-pf", HOTLENS, "record", "-o", "data", "--off-cpu", "-N", "--all-user",
        build(tmp_path / "second.c", tmp_path / "second", "-pthread"))
    assert any("second" in frames[1:] and frames[-1] == "[sleep]" for frames, _ in stacks())


def test_a_low_lock_limit_leaves_room_for_copies_of_the_stack():
    need_root()
    kilobytes, paranoia = (int(Path(f"/proc/sys/kernel/perf_event_{name}").read_text())
                           for name in ("mlock_kb", "paranoid"))
    if kilobytes != 516 or paranoia > 2 or os.sysconf("SC_PAGE_SIZE") != 4096:
        pytest.skip("the sizes here are for the usual lock limit")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        said = run(shutil.copy(HOTLENS, folder), "record", "-v", "-N", "--off-cpu", "-o", "data",
                   "-e", "cpu-clock:u", "true", user=own_user(), cwd=folder,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536)))
    assert int(re.search(r"sample_stack_user: (\d+)", said.stderr)[1]) >= 4096


@SOURCES
def test_only_the_time_counts_for_which_the_events_are_on(source):
    stretches = []
    with sleeper() as pid, steered(*source, "-D", -1, "-p", pid) as send:
        for _ in range(2):
            time.sleep(0.1)
            start = send("enable")
            time.sleep(0.15)
            stretches.append((start, send("disable")))
        time.sleep(0.1)
    assert_lasts("data", *stretches)
    assert "[sleep]" in [frames[-1] for frames, _ in stacks()]


def test_waits_follow_the_first_event_and_no_other():
    events = ["-e", "cpu-clock/name=first/", "-e", "page-faults/name=second/"]
    with sleeper() as pid, steered(*events, "-D", -1, "-p", pid) as send:
        start = send("enable first")
        send("disable second")
        time.sleep(0.1)
        end = send("disable first")
        send("enable second")
        time.sleep(0.1)
    assert_lasts("data", (start, end))


def test_a_delay_leaves_out_the_start_of_a_wait():
    began = time.monotonic()
    record("--off-cpu", "-N", "-D", 200, "sleep", 1.2)
    elapsed = time.monotonic() - began
    assert 0 < sum(length for _, length in stacks()) / 1e9 <= elapsed - 0.2


@pytest.mark.parametrize("option", ["--switch-output", "--overwrite"])
def test_each_file_has_its_own_part_of_a_long_wait(option):
    cuts = []
    with sleeper() as pid, steered(option, "--timestamp-filename", "-p", pid) as send:
        send("ping")
        for _ in range(3):
            time.sleep(0.15)
            cuts.append(send("snapshot"))
    for path, *stretch in zip(sorted(Path().glob("data.*"))[1:3], cuts[:2], cuts[1:], strict=True):
        assert_lasts(path, stretch)
        assert max(stacks(path), key=lambda stack: stack[1])[0][-1] == "[sleep]"


def top_screens(*words):
    """Returns the seconds that each screen counts, with its text."""
    text = hotlens("top", "--off-cpu", "-d", 0.4, "--iterations", 2, "-s", "wait", "--fields",
                   "period,wait", "--no-children", "--graph-style", "none", *words).stdout
    return [(sum(map(int, re.findall(r"^ *(\d+) ", screen, re.M))) / 1e9, screen)
            for screen in text.split("# Last ")[1:]]


@pytest.mark.parametrize("zero", [[], ["-z"]])
def test_each_window_of_top_has_all_of_its_time(zero):
    with sleeper() as pid:
        began = time.monotonic()
        (first, _), (second, screen) = top_screens("-p", pid, *zero)
    assert first >= 0.398 and "sleep" in screen
    assert 0.798 <= second + (first if zero else 0) <= time.monotonic() - began


def test_top_leaves_out_idle_threads():
    with sleeper() as pid, started("sh", "-c", "while :; do :; done") as busy:
        both = f"{pid},{busy.pid}"
        *_, (_, screen) = top_screens("-p", both)
        *_, (_, whole) = top_screens("-p", both, "--idle-threads")
    assert "idle threads left out: 1" in screen and "sleep" not in screen
    assert "left out" not in whole and "sleep" in whole


def test_a_wait_keeps_its_length_where_its_thread_may_not_be_read(tmp_path):
    (tmp_path / "deny.c").write_text("""#include <errno.h>
        long process_vm_readv(void) { errno = EPERM; return -1; }""")
    library = build(tmp_path / "deny.c", tmp_path / "deny.so", "-shared", "-fPIC")
    environment = {"LD_PRELOAD": str(library),
                   "ASAN_OPTIONS": SANITIZERS["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}
    with sleeper() as pid:
        said = record("--off-cpu", "-N", "--all-user", "-p", pid, "sleep", 0.3,
                      env=environment).stderr
    assert "a length but no stack" in said and "kernel.yama.ptrace_scope" in said
    (frames, length), = stacks()
    assert frames == ["sleep", "[other wait]"] and length >= 0.29e9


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


@pytest.mark.parametrize("option", [["-C", 0], ["--no-clockid"], ["--no-timestamp"]])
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
                usleep(300000 + words[0][i]);
            return 0;
        }""")
    late = build(tmp_path / "late.c", tmp_path / "late", "-O2", "-fno-omit-frame-pointer")
    record("--off-cpu", "-N", "--all-user", late)
    sleeps = [frames for frames, _ in stacks() if "main" in frames and frames[-1] == "[sleep]"]
    assert sleeps and all("_start" in frames for frames in sleeps)
