"""hotlens doctor, against what the commands that it names really do."""
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import HOTLENS, build, hotlens, need, run
from recording_support import own_user


def findings(text):
    """{subject: (verdict, detail)}"""
    lines = re.sub(r"\n {10,}", " ", text)
    return {what: (verdict == "yes", detail) for verdict, what, detail
            in re.findall(r"^  (yes|no) +(\S.*?)  +(.*)$", lines, re.M)}


RECORDINGS = {
    "your own programs": "record",
    "stacks": "record -g",
    "stacks by frame pointers": "record --call-graph fp",
    "stacks by DWARF": "record --call-graph dwarf",
    "the kernel": "record -e cpu-clock:k",
    "the whole machine": "record -a",
    "tracepoints": "record -e sched:sched_switch",
    "hardware counters": "record -e instructions:u",
    "precise addresses": "record -e instructions:up",
    "branch stacks": "record -b",
    "memory accesses": "mem record",
}


@pytest.mark.parametrize("user", [None, own_user()], ids=["same", "unprivileged"])
def test_what_it_promises_can_be_recorded_and_the_rest_cannot(user):
    if user and os.geteuid() != 0:
        pytest.skip("only root can become another user")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        program = shutil.copy(HOTLENS, folder)
        found = findings(run(program, "doctor", user=user, cwd=folder).stdout)
        for what, words in RECORDINGS.items():
            done = run(program, *words.split(), "-B", "--synth=no", "-o", "data", "true",
                       user=user, cwd=folder, status=None)
            works, detail = found[what]
            is_ignored = what == "precise addresses" and "ignore it" in detail
            assert (works or is_ignored) == (done.returncode == 0), (what, detail, done.stderr)
            assert detail == words if works else detail
        names = run("head", "-n", "200", "/proc/kallsyms", user=user).stdout
        assert found["the kernel's names"][0] == any(
            int(line.split()[0], 16) for line in names.splitlines())


def test_it_names_the_file_of_every_library_that_the_program_loads():
    text = hotlens("doctor").stdout
    libraries = findings(text.split("Libraries")[1].split("\n\n")[0])
    assert libraries["disassembly"][0]
    assert all(Path(detail).exists() for works, detail in libraries.values() if works)
    needed = run(need("readelf"), "-d", HOTLENS).stdout
    for name in set(re.findall(r"\0(lib[\w-]+)\.so\.\d+(?=\0)", HOTLENS.read_text("latin-1"))):
        assert f"[{name}.so" in needed or name.split("_")[0] in text, name


def test_a_library_that_does_not_work_is_told_with_its_cure(tmp_path):
    run(need("gcc"), "-shared", "-x", "c", "/dev/null", "-o", tmp_path / "libdebuginfod.so.1")
    text = hotlens("doctor", env={"LD_LIBRARY_PATH": str(tmp_path)}).stdout
    works, detail = findings(text)["debuginfod"]
    assert not works and "install a newer libdebuginfod1" in detail


def test_it_shows_where_symbols_are_sought(tmp_path):
    (tmp_path / "vmlinux").touch()
    (tmp_path / "ca\x1bche").mkdir()
    found = findings(hotlens("--buildid-dir", "ca\x1bche", "doctor", cwd=tmp_path,
                             env={"DEBUGINFOD_URLS": f"file://{tmp_path}", "PATH": ""}).stdout)
    assert found["the build-id cache"] == (True, "ca\\x1bche")
    assert found["the kernel's binary"] == (True, "./vmlinux")
    assert found["debuginfod servers"][0] == found["debuginfod"][0]
    assert not found["perf's other commands"][0]
    found = findings(hotlens("doctor", env={"PERF_BUILDID_DIR": "/no/cache"}).stdout)
    assert found["the build-id cache"] == (False, "/no/cache: No such file or directory")
    assert not found["debuginfod servers"][0]


@pytest.mark.parametrize("arch, is_precise", [("x86_64", True), ("aarch64", False)])
def test_an_event_that_opens_is_not_always_precise(tmp_path, perf_events, machine, arch,
                                                   is_precise):
    source = tmp_path / "uname.c"
    source.write_text(f"""#include <sys/utsname.h>
        int uname(struct utsname *name)
        {{ *name = (struct utsname){{.release = "6.1.0", .machine = "{arch}"}}; return 0; }}""")
    env = dict(machine("intel"))
    env["LD_PRELOAD"] += f" {build(source, tmp_path / 'uname.so', '-shared', '-fPIC')}"
    found = findings(hotlens("doctor", env=env).stdout)
    assert found["hardware counters"][0] and found["precise addresses"][0] == is_precise
