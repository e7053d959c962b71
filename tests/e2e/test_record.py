"""Recordings of software events, read back by hotlens and by real perf."""
import functools
import os
import re
import resource
import shutil
import signal
import stat
import sys
from pathlib import Path

import pytest

from harness import HOTLENS, build, hotlens, need, run, tool
from recording_support import (
    TOOLS, assert_three_to_one, complaints, counts_among_strangers, counts_of, need_namespaces,
    need_root, own_copy, perfs, record, recorder_with_samples, started, symbol_counts, symbol_rows,
    wait_until)

pytestmark = pytest.mark.usefixtures("perf_events")


@functools.cache
def kernel_addresses():
    """By name, the addresses of the running kernel's symbols."""
    found = {}
    for address, _, name, *_ in map(str.split, Path("/proc/kallsyms").read_text().splitlines()):
        found.setdefault(name, set()).add(int(address, 16))
    return found


def kernel_text():
    need_root()
    return max(kernel_addresses()["_text"]) or pytest.skip("kernel addresses are hidden")


def check_with_all_readers(*options, **keywords):
    our_rows = symbol_rows(HOTLENS, *options, **keywords)
    ours = counts_of(our_rows)
    assert_three_to_one(ours)
    for perf in perfs():
        their_rows = symbol_rows(perf, *options, **keywords)
        theirs = counts_of(their_rows)
        assert {name: theirs.get(name) for name in ("heavy", "light", "work")} == \
            {name: ours.get(name) for name in ("heavy", "light", "work")}
        # A function of the kernel may get another of its names.
        for name in {name for _, mode, name in their_rows if mode == "k"} - ours.keys():
            known = kernel_addresses()
            assert name not in known or any(known[name] & known.get(other, set()) for other in ours)


def cached_files(folder):
    return {path.parts[-3] for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("options", [
    "", "-g", "--call-graph dwarf", "--call-graph dwarf,1024 -z", "-z", "-c 300000", "-F 3000",
    "--per-thread", "-i", "-d -W --sample-cpu", "--all-user", "-k mono", "-m 16", "-D 10",
    "--switch-events", "--no-buildid-mmap", "-B", "--user-regs -I", "-s", "--no-buffering",
    "-e dummy", "--sample-identifier -R", "--data-page-size --code-page-size",
])
def test_each_mode_shows_the_split_to_every_reader(split, options):
    # All samples fit into the buffer, however long the recorder waits for a processor.
    room = ["-F", 2000, "-m", "2M"] if "dwarf" in options else []
    # A delay may end late, so the program then runs until there are samples.
    work = ["--max-size", "20K", split, 20000] if "-D" in options else [split, 100]
    record("-e", "cpu-clock", *room, *options.split(), *work)
    check_with_all_readers()


def test_leader_sampling(split):
    record("-i", "-e", "{cpu-clock,task-clock}:S", split, 150)
    for reader in [HOTLENS, *perfs()]:
        done = run(reader, "script", "-i", "data", "-F", "event,period")
        sums = {}
        for period, event in re.findall(r"(\d+) +([\w-]+)", done.stdout):
            sums[event] = sums.get(event, 0) + int(period)
        assert not complaints(done) and 0.5 < sums["task-clock"] / sums["cpu-clock"] < 2


@pytest.mark.parametrize("method", ["fp", "dwarf"])
def test_stacks_reach_main(split, method):
    record("-e", "cpu-clock:u", "--call-graph", method, split, 50)
    for reader in [HOTLENS, *perfs()]:
        stacks = run(reader, "script", "-i", "data", "-F", "ip,sym").stdout.split("\n\n")
        heavy = [stack for stack in stacks if " heavy" in stack]
        assert heavy and all(" main" in stack for stack in heavy)


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_stream(split, options):
    done = hotlens("record", "-e", "cpu-clock", *options, "-o", "-", "sh", "-c",
                   f"echo noise; exec {split} 150", input=b"")
    assert b"noise" in done.stderr
    check_with_all_readers(path="-", input=done.stdout)


@pytest.mark.parametrize("how", ["-p", "-t", "--per-thread -p"])
def test_running_tasks_until_they_end(split, how):
    with started(split, 60000, "thread") as process:
        tid = int(process.stdout.readline())
        with recorder_with_samples(*how.split(), tid if how == "-t" else process.pid) as recorder:
            process.stdin.close()
            assert recorder.wait(60) == 0
    check_with_all_readers()
    tasks = hotlens("script", "-i", "data", "-F", "comm,tid").stdout.split()
    assert tasks[:2] == ["three_to_one", str(tid)]


@pytest.mark.slow
@pytest.mark.parametrize("cpus", ["-a", "-C"])
def test_whole_cpus(split, cpus):
    need_root()
    cpu, program = min(os.sched_getaffinity(0)), own_copy(split)
    record("-N", "-e", "cpu-clock", "-F", 2000, *([cpus] if cpus == "-a" else [cpus, cpu]),
           need("taskset"), "-c", cpu, program, 100)
    ours = counts_among_strangers(HOTLENS, program)
    assert_three_to_one(ours)
    for perf in perfs():
        theirs = counts_among_strangers(perf, program)
        assert (theirs["heavy"], theirs["light"]) == (ours["heavy"], ours["light"])
    assert "PERF_RECORD_COMM" in run(perfs()[0], "script", "-i", "data",
                                     "--show-task-events").stdout


def test_cgroup(split):
    need_root()
    if run(need("perf"), "stat", "-a", "-e", "cpu-clock", "-G", "/", "true",
           status=None).returncode:
        pytest.skip("perf cannot watch a cgroup here")
    record("-N", "-e", "cpu-clock", "-G", "/", program := own_copy(split), 30)
    assert "heavy" in counts_among_strangers(HOTLENS, program)
    assert "cgroup 'absent'" in record("-e", "cs", "-G", "absent", "true", status=1).stderr


@pytest.mark.parametrize("output", ["data", "-"])
def test_tracepoints(output):
    need_namespaces()
    script = 'mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing; "$@"'
    mounted = ["unshare", "-m", "sh", "-c", script, "-"]
    if run(*mounted, "test", "-e", "/sys/kernel/tracing/events/sched", status=None).returncode:
        pytest.skip("this kernel has no tracefs")
    done = run(*mounted, HOTLENS, "record", "-o", output, "-e", "sched:sched_process_e*", "-e",
               "signal:signal_generate", "--filter", "sig == 28", "sh", "-c",
               "/bin/true; kill -WINCH $$", input=b"")
    for reader in [HOTLENS, *perfs()]:
        read = run(reader, "script", "-i", output, input=done.stdout)
        assert not read.stderr and b"filename=/bin/true" in read.stdout
        assert re.findall(rb"sig=(\d+)", read.stdout) == [b"28"]
    assert "sched:sched_switch" in run(*mounted, HOTLENS, "list", "sched:*").stdout


def test_header_says_what_perf_says():
    perf = perfs()[-1]
    record("-e", "cpu-clock", "-k", "mono", "true")
    run(perf, "record", "-o", "theirs", "--no-bpf-event", "-e", "cpu-clock", "-k", "mono", "true")
    wanted = re.compile(r"# +(host|os rel|arch|nrcpus|cpudesc|cpuid|total|sibling|CPU \d+:|L\d|"
                        r"node\d+ cpu|memory nodes|\d+ \[|clockid)")
    ours, theirs = (
        sorted(filter(wanted.match, run(perf, "report", "--header-only", "-I", "-i", path)
                      .stdout.splitlines())) for path in ("data", "theirs"))
    assert ours == theirs and len(ours) > 8


def test_the_kernel_is_mapped_where_perf_maps_it():
    kernel_text()
    record("-N", "-e", "cpu-clock", "true")
    run(perfs()[0], "record", "-o", "theirs", "-N", "--no-bpf-event", "-e", "cpu-clock", "true")
    ours, theirs = (re.findall(r"(\[0x\S* @ \w+).*(\[kernel.kallsyms.*)", run(
        perfs()[0], "script", "--show-mmap-events", "-i", path).stdout)
        for path in ("data", "theirs"))
    assert theirs and ours == theirs


def test_default_event_falls_back_with_a_note(machine):
    assert "cpu-clock" in record("true", env={**machine("intel"), "FAKE_REFUSAL": "2"}).stderr
    assert hotlens("evlist", "-i", "data").stdout == "cpu-clock\n"


def test_exit_status_and_the_older_file():
    Path("data").write_text("earlier")
    for words, status in [(["/absent"], 1), (["-e", "absent", "true"], 1), (["--dry-run"], 0)]:
        record(*words, status=status)
        assert os.listdir() == ["data"] and Path("data").read_text() == "earlier"
    record("sh", "-c", "exit 7", status=7, umask=0)
    assert Path("data.old").read_text() == "earlier"
    assert stat.S_IMODE(os.stat("data").st_mode) == 0o600
    record("sh", "-c", "kill -USR1 $$", status=128 + signal.SIGUSR1)


def test_a_link_is_replaced_and_its_target_kept():
    Path("kept").write_text("earlier")
    os.symlink("kept", "data")
    record("true")
    assert os.readlink("data.old") == "kept" and Path("kept").read_text() == "earlier"
    run("sh", "-c", f"{HOTLENS} record -o /dev/fd/1 true > other")
    assert Path("other").read_bytes().startswith(b"PERFILE2")


def test_waiting_for_a_reader_can_be_interrupted():
    os.mkfifo("data")
    with started(HOTLENS, "record", "-o", "data", "true") as recorder:
        wait_until(lambda: "(hotlens) S" in Path(f"/proc/{recorder.pid}/stat").read_text())
        recorder.terminate()
        assert recorder.wait(20) == -signal.SIGTERM


def test_the_command_gets_usual_signals_and_no_descriptors():
    command = ["sh", "-c", "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n"]
    assert record(*command).stdout == run(*command).stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_leaves_a_complete_file(split, number):
    with recorder_with_samples(split, 20000) as recorder:
        recorder.send_signal(number)
        assert recorder.wait(60) == 128 + signal.SIGTERM
    check_with_all_readers()


@pytest.mark.parametrize("options", [[], ["-z", "-g"]])
def test_killed_recorder_leaves_a_readable_file(split, options):
    with started(split, 60000, "thread") as process:
        process.stdout.readline()
        with recorder_with_samples(*options, "-F", 10000, "-p", process.pid) as recorder:
            recorder.kill()
    assert "unfinished" in hotlens("report", "-i", "data", "--stdio").stderr
    # perf inflates nothing without a header section that is written last.
    for reader in [HOTLENS] if "-z" in options else [HOTLENS, *perfs()]:
        assert_three_to_one(symbol_counts(reader, quiet=False))


def test_full_disk_leaves_a_readable_file(split):
    done = record("-N", "-e", "cpu-clock", split, 20000, status=1, preexec_fn=lambda:
                  resource.setrlimit(resource.RLIMIT_FSIZE, (60000, 60000)))
    assert "stopped early" in done.stderr
    for reader in [HOTLENS, *perfs()]:
        assert_three_to_one(symbol_counts(reader, quiet=False))


def test_the_records_that_fit_are_kept(split):
    record("-N", "-g", "-e", "cpu-clock:u", "-F", 10000, split, 300, status=1, preexec_fn=lambda:
           resource.setrlimit(resource.RLIMIT_FSIZE, (65536, 65536)))
    assert 65000 < os.path.getsize("data") <= 65536
    assert "unfinished" in hotlens("report", "-i", "data", "--stdio").stderr
    for reader in [HOTLENS, *perfs()]:
        assert symbol_counts(reader, quiet=False)


@pytest.mark.parametrize("has_id", [True, False])
def test_an_unfinished_recording_has_kernel_names_by_its_id_or_the_live_address(has_id):
    text = kernel_text()
    record("-N", "--buildid-mmap" if has_id else "--no-buildid-mmap", "-e", "cpu-clock:k",
           "sh", "-c", "until [ $(wc -c <data) -gt 20000 ]; do "
           "head -c 10M /dev/zero >/dev/null; done; kill -9 $PPID", status=-9)
    done = hotlens("report", "-i", "data", "--stdio")
    assert re.search(r"\[k\] [a-z_]", done.stdout)
    here, elsewhere = (address.to_bytes(8, sys.byteorder) for address in (text, text - (2 << 20)))
    Path("data").write_bytes(Path("data").read_bytes().replace(here, elsewhere))
    done = hotlens("report", "-i", "data", "--stdio")
    assert bool(re.search(r"\[k\] [a-z_]", done.stdout)) == has_id


@pytest.mark.parametrize("command", ["record", "stat"])
def test_sigint_from_a_program_leaves_time_to_clean_up(command):
    script = "trap 'sleep 0.1; kill -INT $PPID; sleep 0.1; exit 7' INT; kill -INT 0"
    hotlens(command, "-e", "cpu-clock", "-o", "data", "sh", "-c", script, status=7,
            start_new_session=True)


@pytest.mark.parametrize("command", ["record", "stat"])
def test_a_fatal_signal_is_named(command):
    words = [command, "-e", "cpu-clock", "-o", "data", "sh", "-c"]
    assert "signal 9 (Killed)" in hotlens(*words, "kill -9 $$", status=137).stderr
    assert "signal" not in hotlens(*words, "exit 137", status=137).stderr


def test_a_trace_buffer_needs_a_trace():
    assert "no event is a trace" in record("-e", "cpu-clock", "-m", ",1M", "true", status=1).stderr


def test_without_privileges_a_command_is_asked_for():
    need_root()
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1:
        pytest.skip("everyone may watch whole CPUs")
    words = [need("setpriv"), "--bounding-set=-all", HOTLENS, "record", "-o", "data"]
    assert "give a command or -p" in run(*words, status=1, timeout=10).stderr
    assert "give a command" not in run(*words, "-a", status=1, timeout=10).stderr


def test_full_disk_does_not_shorten_standard_output(split):
    Path("log").write_bytes(b"x" * 100000)
    run("sh", "-c", f"exec {HOTLENS} record -N -e cpu-clock -o - {split} 20000 >> log", status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (160000, 160000)))
    content = Path("log").read_bytes()
    assert content[:100000] == b"x" * 100000
    Path("data").write_bytes(content[100000:])
    assert_three_to_one(symbol_counts(HOTLENS, quiet=False))


def test_max_size(split):
    assert "--max-size" in record("-e", "cpu-clock", "--max-size", "20K", split, 20000).stderr
    check_with_all_readers()


@pytest.mark.slow
def test_delay_ranges_limit_the_samples(split):
    shutil.copy(split, "late")
    record("-N", "-e", "cpu-clock", "-D", "0-1000", "sh", "-c", f"{split} 10; sleep 2; ./late 20")
    commands = hotlens("script", "-i", "data", "-F", "comm").stdout.split()
    assert "three_to_one" in commands and "late" not in commands


@pytest.mark.slow
def test_mappings_are_followed_between_delay_ranges(split):
    record("-e", "cpu-clock", "-D", "0-1,400-600000", "--max-size", "20K", "sh", "-c",
           f"sleep 0.1; exec {split} 20000")
    check_with_all_readers()


def test_losses_are_reported_with_a_cure(split):
    done = record("-e", "cpu-clock", "-m", 1, "sh", "-c",
                  f"kill -STOP $PPID; {split} 100; kill -CONT $PPID")
    lost = int(re.search(r"(\d+) records were lost .* \(-m \d+K\)", done.stderr)[1])
    assert lost > 100
    assert "lost" in hotlens("report", "-i", "data", "--stdio").stderr
    assert f"Lost Samples: {lost}" in run(perfs()[0], "report", "-i", "data", "--stdio").stdout


def test_other_losses_are_not_blamed_on_the_buffers(machine):
    said = record("--per-thread", "true", env={**machine("intel"), "FAKE_LOST": "7"}).stderr
    assert "dropped 7 records" in said and "-m" not in said


def test_configuration_chooses_what_g_means(tmp_path):
    Path(".perfconfig").write_text("[call-graph]\nrecord-mode = dwarf\ndump-size = 512\n")
    for options, wanted in ("-g", True), ("-g --call-graph fp", False), ("", False):
        said = record("--dry-run", "-v", *options.split(), env={"HOME": str(tmp_path)}).stderr
        assert ("sample_stack_user: 512" in said) == wanted


@pytest.mark.parametrize("target", ["", "-a true", "-C 0 true"])
def test_per_thread_is_not_dropped_for_cpus(target):
    assert "--per-thread" in record("--dry-run", "--per-thread", *target.split(), status=1).stderr


def test_too_high_a_frequency():
    assert "perf_event_max_sample_rate" in record("-F", 10**9, "true").stderr
    record("-F", 10**9, "--strict-freq", "true", status=1)


@pytest.mark.parametrize("options", [[], ["--no-buildid-mmap"]])
def test_cache_outlives_a_rebuild(split, tmp_path, options):
    env = {"HOME": str(tmp_path)}
    shutil.copy(split, "mine")
    record("-e", "cpu-clock:u", "-F", 1000, *options, "./mine", 150, env=env)
    assert "mine" in cached_files(".debug")
    Path("mine").write_bytes(Path("/bin/true").read_bytes())
    check_with_all_readers(env=env)


def test_only_sampled_binaries_are_cached(tmp_path):
    build(TOOLS / "three_to_one.c", "mine", "-Wl,--no-as-needed", "-lm")
    for options, wanted in (["-N"], set()), ([], {"mine"}), (["--buildid-all"], {"mine", "libm"}):
        record("-e", "cpu-clock:u", "-c", 20000000, *options, "./mine", 130,
               env={"HOME": str(tmp_path)})
        assert {name.split(".")[0] for name in cached_files(".debug")} & {"mine", "libm"} == wanted


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--no-buildid-mmap"]])
def test_cache_outlives_a_container(split, tmp_path, monkeypatch, options):
    need_namespaces()
    monkeypatch.setenv("HOME", str(tmp_path))
    os.mkdir("inside")
    shutil.copy("/bin/true", "inside/mine")
    script = f"mount -t tmpfs none inside && cp {split} inside/mine && inside/mine 60000 thread"
    with recorder_with_samples(*options, "unshare", "-m", "sh", "-c", script) as recorder:
        recorder.stdin.close()
        assert recorder.wait(60) == 0
    check_with_all_readers()


@pytest.mark.threads
def test_live_recorder_gives_snapshots(split):
    with started(split, 60000, "thread") as process:
        process.stdout.readline()
        counts = run(tool("live_recorder"), process.pid, "all", "late", "kept").stdout.split()
    check_with_all_readers(path="all")
    first, total = map(int, counts)
    samples = {path: len(hotlens("script", "-i", path, "-F", "tid").stdout.split())
               for path in ("all", "late", "kept")}
    assert samples["all"] == total and 0 < samples["late"] <= total - first
    assert samples["kept"] == samples["late"] and "heavy" in symbol_counts(HOTLENS, path="kept")
