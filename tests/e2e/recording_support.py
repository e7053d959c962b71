"""What the tests of record and stat share."""
import functools
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import mock_sysfs
from harness import HOTLENS, ROOT, SANITIZERS, build, hotlens, need, run

TOOLS = ROOT / "tests/tools"


@functools.cache
def refusal():
    done = hotlens("record", "-e", "cpu-clock", "-N", "-o", "/dev/null", "true", status=None)
    return done.stderr if "cannot open the event" in done.stderr else None


@pytest.fixture
def perf_events(tmp_path, monkeypatch):
    if refusal():
        pytest.skip(f"perf events are forbidden here: {refusal()}")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def split(tmp_path_factory):
    return build(TOOLS / "three_to_one.c", tmp_path_factory.mktemp("program") / "three_to_one",
                 "-O1", "-pthread", "-fno-omit-frame-pointer")


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """Gives the environment in which a machine of mock_sysfs seems to be this one."""
    folder = tmp_path_factory.mktemp("machines")
    library = build(TOOLS / "fake_pmu.c", folder / "fake_pmu.so", "-shared", "-fPIC",
                    "-D_GNU_SOURCE")

    @functools.cache
    def environment(name):
        return {**mock_sysfs.make(folder / name, name), "LD_PRELOAD": str(library),
                "ASAN_OPTIONS": SANITIZERS["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}
    return environment


def record(*words, **options):
    """Records into the file `data` of the current folder."""
    return hotlens("record", "-o", "data", *words, **options)


def perfs():
    return [need("perf"), *filter(None, [os.environ.get("NEWEST_PERF")])]


def need_root():
    if os.geteuid() != 0:
        pytest.skip("this needs root")


def own_user():
    """A user without privileges. All recorders of one user share a budget of locked memory."""
    return 20000 + os.getpid() % 40000


def need_namespaces():
    if run(need("unshare"), "-m", "true", status=None).returncode != 0:
        pytest.skip("this needs the right to make a mount namespace")


def complaints(done):
    """The lines on standard error. On a busy machine, any run may have been mostly a wait."""
    return [line for line in done.stderr.splitlines() if "was spent waiting" not in str(line)]


def symbol_rows(reader, *options, path="data", quiet=True, **keywords):
    """The samples, mode and name of each function in a report. Bare addresses are left out."""
    done = run(reader, "report", "-i", path, "--stdio", "--no-children", "-g", "none", "-n",
               "--sort", "sym", *options, **keywords)
    assert not (quiet and complaints(done)), done.stderr
    text = done.stdout if isinstance(done.stdout, str) else done.stdout.decode()
    return re.findall(r"^(?: +[\d.]+%)+ +(\d+) +\[([.k])\] (?!0x)(\S+)", text, re.M)


def counts_of(rows):
    counts = {}
    for count, _, name in rows:
        counts[name] = counts.get(name, 0) + int(count)
    return counts


def symbol_counts(reader, *options, **keywords):
    return counts_of(symbol_rows(reader, *options, **keywords))


def own_copy(program):
    """A copy under a name that no other test's process has, for recordings of whole CPUs."""
    return Path(shutil.copy(program, f"own{os.getpid()}")).resolve()


def counts_among_strangers(reader, program):
    """Other tests run damaged programs meanwhile, and a reader that meets one ends with 1."""
    return symbol_counts(reader, "--comms", program.name, quiet=False, status=None)


def assert_three_to_one(counts):
    heavy, light = counts["heavy"], counts["light"]
    total = heavy + light
    assert total > 50
    assert abs(heavy / total - 0.75) < 0.02 + 5 * (0.75 * 0.25 / total) ** 0.5, counts


@contextmanager
def started(*words, **options):
    """A process with pipes, which is gone at the end."""
    with subprocess.Popen([str(word) for word in words], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                          env={**os.environ, **SANITIZERS}, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def recorder_with_samples(*words):
    """A running recorder whose file `data` has some hundred samples."""
    with started(HOTLENS, "record", "-o", "data", "-e", "cpu-clock:u", *words) as process:
        wait_until(lambda: os.path.exists("data") and os.path.getsize("data") > 25000)
        yield process
