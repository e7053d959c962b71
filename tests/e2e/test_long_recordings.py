"""record's control channel, rotated files, flight recorder, scopes and copy of the kernel."""
import os
import re
import struct
import sys
from pathlib import Path

import pytest
from harness import HOTLENS, build, hotlens, need, run
from recording_support import (machine, need_namespaces,  # noqa: F401
                               need_root, perf_events, perfs, record, split, started)

pytestmark = pytest.mark.usefixtures("perf_events")

# Each letter of argv[1] is a step. A function takes a fault on each of its pages.
STEPS = r"""
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#define TOUCH(name) __attribute__((noipa)) void name(void) { \
    volatile char *pages = mmap(0, 1000L * getpagesize(), 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); \
    madvise((void *)pages, 1000L * getpagesize(), MADV_NOHUGEPAGE); \
    for (long i = 0; i < 1000; i++) pages[i * getpagesize()] = 1; \
    munmap((void *)pages, 1000L * getpagesize()); }
TOUCH(early) TOUCH(late)
static void say(const char *text) {
    char answer[5];
    if (write(open("control", O_WRONLY), text, strlen(text)) < 0 ||
        read(open("ack", O_RDONLY), answer, 5) != 5 || strcmp(answer, "ack\n")) _exit(9);
}
int main(int argc, char **argv) {
    pid_t recorder = getppid();
    for (const char *step = argv[1]; *step; step++) switch (*step) {
    case 'e': early(); break;
    case 'l': late(); break;
    case '+': say("enable\n"); break;
    case '-': say("disable\n"); break;
    case 'p': say("ping\n"); break;
    case 's': say("snapshot\n"); break;
    case 'x': say("stop\n"); pause(); break;
    case 'u': kill(recorder, SIGUSR2); break;
    case 'w': usleep(1200000); break;
    case 'f': if (fork()) return wait(0) < 0;
    }
}
"""


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    source = tmp_path_factory.mktemp("steps") / "steps.c"
    source.write_text(STEPS)
    return build(source, source.with_suffix(""))


def record_steps(program, letters, *options):
    os.mkfifo("control")
    os.mkfifo("ack")
    return record("-e", "page-faults:u", "-c", 1, "--control", "fifo:control,ack", *options,
                  program, letters)


def pieces():
    return sorted(str(path) for path in Path().glob("data.2*"))


def faults(path="data", reader=HOTLENS):
    """How many samples `early` and `late` have."""
    lines = run(reader, "script", "-i", path, "-G", "-F", "comm,ip,sym").stdout.splitlines()
    return tuple(sum(bool(re.match(rf" *steps .* {name}$", line)) for line in lines)
                 for name in ("early", "late"))


def about(*counts):
    """The first call of a function may also fault on its code or its stack."""
    return tuple(pytest.approx(count + 2, abs=2) if count else 0 for count in counts)


def test_the_control_channel_limits_recording_to_one_part(steps):
    record_steps(steps, "e+l-ex", "-N", "-D", -1)
    assert faults() == about(0, 1000)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "-z", "--call-graph auto,512 -m 4M"])
def test_each_piece_is_readable_by_itself(steps, options):
    if "-m" in options:
        need_root()
    done = record_steps(steps, "esfllsel", "-N", "--switch-output", *options.split())
    assert all(re.fullmatch(r"data\.\d{16}", name) and name in done.stderr for name in pieces())
    assert not Path("data").exists()
    for reader in HOTLENS, *perfs():
        assert [faults(name, reader) for name in pieces()] == [
            about(1000, 0), about(0, 2000), about(1000, 1000)]


@pytest.mark.slow
@pytest.mark.parametrize("when, letters", [("signal", "eulp" * 15), ("50K", "elp" * 15)],
                         ids=["signal", "size"])
def test_rotation_loses_no_sample(steps, when, letters):
    done = record_steps(steps, letters, f"--switch-output={when}")
    assert len(pieces()) > 5
    assert tuple(map(sum, zip(*map(faults, pieces())))) == about(15000, 15000)
    total = sum(hotlens("script", "-i", name, "-F", "tid").stdout.count("\n") for name in pieces())
    assert f"in {len(pieces())} files, the last {pieces()[-1]} ({total} samples" in done.stderr


@pytest.mark.slow
def test_a_late_piece_has_the_mappings_and_the_cached_binary(steps):
    copy = Path("steps").resolve()
    copy.write_bytes(steps.read_bytes())
    copy.chmod(0o755)
    record_steps(copy, "fwpwpfl", "--switch-output=1s")
    copy.unlink()
    assert len(pieces()) >= 3 and sum(faults(name)[1] for name in pieces()[2:]) == about(1000)[0]


def test_only_the_newest_files_are_kept(steps):
    Path("data.2000").write_text("not of this run")
    record_steps(steps, "esesesls", "-N", "--switch-output", "--switch-max-files", 2)
    assert [faults(name) for name in pieces()[1:]] == [about(0, 1000), (0, 0)]
    assert pieces()[0] == "data.2000"


def test_a_name_with_the_time():
    done = record("-N", "--timestamp-filename", "true")
    name, = pieces()
    assert name in done.stderr and hotlens("evlist", "-i", name).stdout


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "-z"])
def test_the_flight_recorder_keeps_the_newest_samples_with_their_mappings(steps, options):
    rounds = 3 + 2 * os.cpu_count()
    done = record_steps(steps, "f" + "ep" * 3 + "lp" * rounds, "--overwrite", "-m", "64K",
                        *options.split())
    for reader in HOTLENS, *perfs():
        early, late = faults(reader=reader)
        assert early == 0 and 1000 <= late < 1000 * rounds
    assert int(re.search(r"\((\d+) samples", done.stderr)[1]) < 1000 * rounds


def test_the_flight_recorder_writes_on_request(steps):
    assert " in 2 files, the last data (" in record_steps(steps, "esl", "-N", "--overwrite").stderr
    assert [faults(name) for name in [*pieces(), "data"]] == [about(1000, 0), about(0, 1000)]


@pytest.mark.parametrize("option, is_written", [("-Se", True), ("-S", False)])
def test_a_snapshot_is_the_end_of_the_trace(machine, option, is_written):  # noqa: F811
    addresses = [0x400000 + 4 * i for i in range(1000)]
    Path("trace").write_bytes(b"".join(
        (b"\xb0" + struct.pack("<Q", pc | 1 << 63) + b"\x49\x00\x52\x16\x00\x01").rjust(64, b"\0")
        for pc in addresses))
    record("-N", "-m", ",8K", option, "-e", "arm_spe_0/load_filter/", "--per-thread", "sh", "-c",
           "while [ -e trace ]; do sleep 0.02; done",
           env={**machine("arm"), "FAKE_TRACE": os.path.abspath("trace")})
    shown = hotlens("script", "-i", "data", "--itrace=M", "-F", "ip").stdout.split()
    assert 128 <= len(shown) <= 256 if is_written else not shown
    assert [int(word, 16) for word in shown] == addresses[len(addresses) - len(shown):]


@pytest.mark.parametrize("words, status, message", [
    ("--switch-output=5", 129, "is not signal"), ("--switch-output=0s", 129, "is not signal"),
    ("--switch-output -o /dev/null", 1, "need a file"), ("-S", 1, "for hardware traces"),
    ("--switch-max-files 2", 1, "needs --switch-output"), ("-D -1", 1, "needs --control"),
    ("--overwrite --max-size 1M", 1, "-m gives"), ("--kcore --overwrite", 1, "one folder"),
])
def test_mistakes_are_named(words, status, message):
    assert message in record(*words.split(), "touch", "ran", status=status).stderr
    assert not Path("ran").exists() and not list(Path().glob("data*"))


def test_a_control_pipe_may_close():
    reader, writer = os.pipe()
    os.write(writer, b"unheard\nevlist\n")
    os.close(writer)
    with started(HOTLENS, "record", "-o", "data", "-N", "-e", "task-clock:u", "--control",
                 f"fd:{reader}", "timeout", 60, "cat", pass_fds=[reader]) as recorder:
        os.close(reader)
        said = ""
        while "task-clock:u\n" not in said:
            said += recorder.stderr.readline() or pytest.fail(said)
        recorder.stdin.close()
        assert "a line is not enable" in said + recorder.stderr.read() and recorder.wait(60) == 0


def test_latency_can_be_reported(split):  # noqa: F811
    record("-N", "--latency", split, 30)
    assert "Latency" in hotlens("report", "--stdio", "--latency", "-i", "data").stdout


@pytest.mark.slow
def test_cgroups_and_namespaces_are_those_of_the_process(split):  # noqa: F811
    need_root()
    groups = dict(line.split(":", 2)[1:] for line in open("/proc/self/cgroup").read().splitlines())
    if not re.search("^cgroup2? ", Path("/proc/mounts").read_text(), re.M):
        pytest.skip("no cgroup file system is mounted")
    record("-N", "--all-cgroups", "--namespaces", split, 30)
    for reader in HOTLENS, *perfs():
        text = run(reader, "report", "--stdio", "-q", "-i", "data", "-s", "cgroup,cgroup_id").stdout
        assert text.split()[:2] == ["100.00%", groups.get("perf_event", groups.get(""))]
        assert f"/{os.stat('/proc/self/ns/cgroup').st_ino:#x}" in text


def record_with_kcore(memory, *words, **options):
    """Records under a /proc of links to the real one, whose kcore is that file."""
    script = ('mkdir -p real fake; mount --rbind /proc real; mount -t tmpfs none fake; '
              'ln -s "$PWD"/real/* fake; rm -f fake/kcore; cp "$0" fake/kcore; '
              'mount --bind fake /proc; exec "$@"')
    return run("unshare", "-m", "sh", "-ec", script, memory, HOTLENS, "record", "-N", "--kcore",
               "-o", "data", *words, **options)


@pytest.mark.slow
def test_the_kernels_code_is_copied():
    need_namespaces()
    if os.uname().machine != "x86_64":
        pytest.skip("the made-up code is x86's")
    start = next(int(line.split()[0], 16) for line in open("/proc/kallsyms") if " _stext" in line)
    size, header = 32 << 20, Path(sys.executable).resolve().read_bytes()[:16]
    header += struct.pack("=HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    header += struct.pack("=IIQQQQQQ", 1, 7, 4096, start, 0, size, size, 4096)
    Path("memory").write_bytes(header.ljust(4096, b"\0") + b"\xfc" * size)
    Path("data").write_text("older")
    for _ in range(3):
        record_with_kcore("memory", "-e", "cpu-clock:k", need("dd"), "if=/dev/urandom",
                          "of=/dev/null", "bs=1M", "count=20")
    assert sorted(os.listdir("data/kcore_dir")) == ["kallsyms", "kcore", "modules"]
    assert " cld" in hotlens("annotate", "--stdio", "-i", "data").stdout
    assert "fc" in run(need("perf"), "script", "-i", "data", "-F", "ip,insn").stdout.split()
    record("-N", "true")
    assert sorted(path.name for path in Path().glob("data*")) == ["data", "data.old"]
    assert Path("data").is_file() and Path("data.old/data").is_file()
    Path("memory").write_text("no core")
    assert "--kcore needs" in record_with_kcore("memory", "true", status=1).stderr
    assert sorted(path.name for path in Path().glob("data*")) == ["data", "data.old"]
