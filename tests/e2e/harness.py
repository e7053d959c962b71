"""What the end-to-end tests share: running hotlens, and building and recording programs."""
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import tiers

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HOTLENS_BUILD", ROOT / "build")).resolve()
HOTLENS = BUILD / "hotlens"
DATA = ROOT / "tests/data"
CORPUS = Path(os.environ.get("HOTLENS_SHARED", ROOT.parent / "shared")) / "corpus"

# A sanitizer's finding must not look like hotlens's own exit status 1.
SANITIZERS = {
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "halt_on_error=1:exitcode=99:print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1:exitcode=99",
}


def run(*words, status=0, env=None, timeout=120, **options):
    """Runs a program, checks its exit status (unless None) and returns the finished process."""
    words = [str(word) for word in words]
    if os.path.basename(words[0]) in ("gcc", "g++"):
        tiers.leave_for_later_if_large(*words)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    if not isinstance(options.get("input"), bytes):
        options.setdefault("errors", "surrogateescape")
    done = subprocess.run(words, capture_output=True, timeout=timeout,
                          env={**os.environ, **SANITIZERS, **(env or {})}, **options)
    assert done.returncode != 99, f"{done.args}: a sanitizer found a fault\n{done.stderr}"
    assert status in (None, done.returncode), f"{done.args}: exit {done.returncode}\n{done.stderr}"
    return done


def hotlens(*words, **options):
    return run(HOTLENS, *words, **options)


def commands():
    listing = hotlens("--help").stdout.split("Commands:")[1]
    return re.findall(r"^  (\S+(?: \S+)?)(?:  |$)", listing, re.M)


def tool(name):
    """The path of a program from tests/tools."""
    return BUILD / "tests" / name


def need(*names):
    """The first of these programs that is installed; skips the test if none is."""
    tiers.leave_for_later_if_large(*names)
    for name in names:
        if path := shutil.which(name):
            return path
    tiers.missing(names[0])


def corpus(path):
    """A file of the shared corpus; skips the test where there is none."""
    tiers.leave_for_later()
    if not (CORPUS / path).exists():
        pytest.skip("the shared corpus is not beside this checkout")
    return CORPUS / path


def newest_perf():
    """The perf that $NEWEST_PERF names, whose text layouts hotlens follows; else skips the test."""
    tiers.leave_for_later()
    if not os.environ.get("NEWEST_PERF"):
        pytest.skip("NEWEST_PERF does not name the newest perf")
    return os.environ["NEWEST_PERF"]


def shapes(arch, recording="flat.data"):
    """The options that read one of the bundled recordings of examples/shapes.c."""
    return ["-i", DATA / arch / recording, "--symfs", DATA / arch / "symfs"]


def build(source, output, *flags, compiler=None):
    compiler = compiler or ("g++" if str(source).endswith(".cpp") else "gcc")
    run(need(compiler), "-O2", "-g", f"-I{DATA}", source, "-o", output, *flags)
    return Path(output)


def timed_shapes(folder, *flags, milliseconds=80):
    """Builds examples/shapes.c, and gives a command that runs its main thread for that CPU time."""
    program = build(ROOT / "examples/shapes.c", folder / "shapes", DATA / "time_limit.c",
                    f"-DMILLISECONDS={milliseconds}", "-pthread", *flags)
    return [program, "cpu", 2**31 - 1]


@functools.cache
def can_record():
    with tempfile.TemporaryDirectory() as folder:
        probe = [need("perf"), "record", "-N", "-e", "cpu-clock", "-o", f"{folder}/data", "true"]
        return run(*probe, status=None).returncode == 0


def record(output, *command, options=(), event="cpu-clock", perf="perf"):
    """Records a command with real perf; skips the test where that is forbidden."""
    if not can_record():
        pytest.skip("perf cannot record here")
    run(perf, "record", "-q", "--no-bpf-event", "-e", event, "-o", output, *options, "--", *command)
    return Path(output)


def make_recording(output, script, *form):
    """Writes a recording from a script; tests/tools/make_recording.c gives the language."""
    run(tool("make_recording"), output, *form, input=script)
    return Path(output)
