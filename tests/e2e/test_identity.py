"""A file without a recorded build id gives names only if something shows that it is the one."""
import fcntl
import os
import re
import resource
import shutil
import struct
import time

import pytest

from harness import HOTLENS, build, hotlens, make_recording, need, record, run
from test_symbols import (BASE, KERNEL, KERNEL_BASE, MODULE_BASE, PROGRAM, address_of, compile_text,
                          make_kernel, offset_of, recording, report, unnamed_with_message)

HOST = f"host value={os.uname().nodename}"
PAGE = os.sysconf("SC_PAGESIZE")
SPINNER = """
#include "cpu_time.h"
__attribute__((noinline)) int NAME(void) {
    volatile int n = 0;
    FOR_CPU_MILLISECONDS(40) for (int i = 0; i < 200000; i++) n++;
    return n == 1;
}
int main(void) { return NAME(); }
"""


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("PERF_BUILDID_DIR", "DEBUGINFOD_URLS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def program(tmp_path):
    return compile_text(PROGRAM % 1, tmp_path / "program", "-Wl,--build-id=none")


def generation_of(path):
    with open(path) as file:
        try:
            return struct.unpack("I4x", fcntl.ioctl(file, 0x80087601, bytes(8)))[0]
        except OSError:
            pytest.skip("this file system has no generations")


def code_pages(program):
    text = run("readelf", "-lW", program).stdout
    found = re.search(r"LOAD +(\w+) \w+ \w+ (\w+) \w+ R E", text)
    offset, size = (int(n, 16) for n in found.groups())
    return offset // PAGE * PAGE, -(-(offset + size) // PAGE) * PAGE - offset // PAGE * PAGE


def sampled(program, *features, form=(), more_pages=0, **fields):
    """As the kernel would describe a run of now, by the monotonic clock."""
    offset, size = code_pages(program)
    fields = {"inode": program.stat().st_ino, "time": time.monotonic_ns(), **fields}
    ip = BASE + offset_of(program, address_of(program, "hidden")) - offset
    return make_recording(program.with_name("data"), "\n".join([
        *features, f"feature id=29 words=1,1,{words(time.time_ns())},{words(time.monotonic_ns())}",
        f"mmap start={BASE} offset={offset} size={size + more_pages * PAGE} path={program} "
        + " ".join(f"{name}={value}" for name, value in fields.items()),
        f"sample ip={ip}\n"]), *form)


def words(number):
    return "{},{}".format(*struct.unpack("=II", struct.pack("=Q", number)))


def assert_refused(data, program, why):
    assert f"{program} is not used for names: {why}" in unnamed_with_message(data)
    assert report(data, "--symfs", "/") == ({"hidden": 1}, "")


@pytest.mark.parametrize("form", [[], ["pipe"]])
@pytest.mark.parametrize("features, fields", [
    ([HOST], {}), ([], {}), ([HOST], {"inode": 0}), ([HOST], {"time": 0})])
def test_the_same_file_keeps_its_names(program, form, features, fields):
    assert report(sampled(program, *features, form=form, **fields)) == ({"hidden": 1}, "")


@pytest.mark.parametrize("form", [[], ["pipe"]])
@pytest.mark.parametrize("features, fields, why", [
    (["host value=far-away"], {}, "the recording is from another host"),
    ([], {"inode": 0}, "the recording names neither"),
    ([HOST], {"inode": 0, "more_pages": 1}, "its segments"),
    ([HOST], {"more_pages": 1000}, "its segments")])
def test_a_path_and_an_old_time_prove_nothing(program, form, features, fields, why):
    assert_refused(sampled(program, *features, form=form, **fields), program, why)


def test_another_inode_or_generation(program):
    generation = generation_of(program)
    assert report(sampled(program, HOST, generation=generation)) == ({"hidden": 1}, "")
    for fields in ({"generation": generation ^ 1}, {"inode": program.stat().st_ino + 1}):
        assert_refused(sampled(program, HOST, **fields), program, "it is another file")


def test_only_the_later_of_two_files_with_one_inode_number_is_named(tmp_path, program):
    generation = generation_of(program)
    ip = BASE + offset_of(program, address_of(program, "hidden"))
    data = recording(tmp_path, HOST, *(line for pid in (1, 2) for line in (
        f"mmap pid={pid} start={BASE} size={ip - BASE + 1} path={program} time=0 "
        f"inode={program.stat().st_ino} generation={generation ^ (2 - pid)}",
        f"sample pid={pid} ip={ip} count={pid}")))
    hotlens("bundle", "-i", data, "-o", "bundle.tar.zst")
    for source in (data, "bundle.tar.zst"):
        names = report(source)[0]
        assert names["hidden"] == 2 and sum(names.values()) == 3


def test_a_link_into_perfs_cache_is_no_change(tmp_path, program):
    data = sampled(program, HOST)
    time.sleep(0.03)
    os.link(program, tmp_path / "link")
    assert report(data) == ({"hidden": 1}, "")


@pytest.mark.parametrize("recorder", ["perf", "hotlens", "pipe"])
@pytest.mark.parametrize("change", ["replace", "overwrite", "overwrite with an old time"])
def test_a_copied_recording_lets_no_new_build_pass(tmp_path, perf_events, recorder, change):
    (tmp_path / "spin.c").write_text(SPINNER)
    app, other = (build("spin.c", tmp_path / name, f"-DNAME={name}_ran", "-Wl,--build-id=none")
                  for name in ("app", "new"))
    if recorder == "perf":
        record("first", app, event="cpu-clock:u", options=["-N"])
    else:
        stream = run(HOTLENS, "record", "-e", "cpu-clock:u", "-o",
                     "-" if recorder == "pipe" else "first", app, input=b"").stdout
        if recorder == "pipe":
            (tmp_path / "first").write_bytes(stream)
    assert report("first")[0]["app_ran"]
    time.sleep(0.05)
    {"replace": os.replace, "overwrite": shutil.copyfile}.get(change, shutil.copy2)(other, app)
    names, messages = report(shutil.copyfile("first", "copy"))
    assert not names["new_ran"] and f"{app} is not used for names" in messages


def test_a_file_that_overlayfs_has_copied_up_keeps_its_names(tmp_path, perf_events):
    for folder in ("lower", "upper", "work", "merged"):
        (tmp_path / folder).mkdir()
    (tmp_path / "spin.c").write_text(SPINNER)
    build("spin.c", "lower/app", "-DNAME=ran", "-Wl,--build-id=none")
    mount = "mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work merged"
    if run(need("unshare"), "-m", "sh", "-c", mount, status=None).returncode:
        pytest.skip("overlayfs cannot be mounted here")
    once = '"$0" record -o data -e cpu-clock:u merged/app && "$0" report -i data --stdio'
    done = run("unshare", "-m", "sh", "-c", f"{mount} && {once} && touch merged/app && {once}",
               HOTLENS)
    assert done.stdout.count("[.] ran") == 2


@pytest.mark.parametrize("host, is_named", [(HOST, True), ("host value=far-away", False)])
def test_a_module_without_an_id_must_be_of_this_host(tmp_path, host, is_named):
    module = compile_text(KERNEL % 3, tmp_path / "disk.ko", "-O0", "-r")
    data = recording(tmp_path, host,
                     f"mmap pid=-1 mode=1 start={MODULE_BASE} size=8192 path={module}",
                     f"sample mode=1 ip={MODULE_BASE + address_of(module, 'do_idle')}")
    assert ("do_idle" in report(data)[0]) == is_named


@pytest.mark.parametrize("has_kaslr", [False, True])
def test_a_hidden_kernel_is_named_only_if_it_cannot_have_moved(tmp_path, has_kaslr):
    kernel = make_kernel(tmp_path / "kernel")
    if has_kaslr:
        run(need("objcopy"), "--redefine-sym", "do_idle=kaslr_get_random_long", kernel)
    data = recording(tmp_path, HOST, f"release value={os.uname().release}",
                     f"mmap pid=-1 mode=1 start={KERNEL_BASE} size=0x100000 offset=0 "
                     "path=[kernel.kallsyms]_text",
                     f"sample mode=1 ip={address_of(kernel, 'schedule')}")
    if has_kaslr:
        assert "built for KASLR" in unnamed_with_message(data, "-k", kernel)
    else:
        assert report(data, "-k", kernel) == ({"schedule": 1}, "")
    assert "address was hidden" in unnamed_with_message(data)


@pytest.mark.parametrize("options", [[], ["--no-buildid-mmap"]])
def test_more_binaries_than_file_descriptors(tmp_path, perf_events, options):
    """All are deleted before the recording ends, so their names must come from the cache."""
    count, limit = 60, 32 + 2 * os.cpu_count()
    (tmp_path / "spin.c").write_text(SPINNER.replace("(40)", "(3)"))
    content = build("spin.c", "model", "-DNAME=work_999",
                    f"-Wl,--build-id=0x{'ab' * 20}").read_bytes()
    (tmp_path / "many").mkdir()
    for number in range(count):
        path = tmp_path / f"many/{number}"
        path.write_bytes(content.replace(b"work_999", b"work_%03d" % number)
                         .replace(b"\xab" * 20, bytes([number + 1]) * 20))
        path.chmod(0o755)

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))

    # The recorder has seen every mapping once the last program's name is in its file.
    script = ("for each in many/*; do $each; done; ./model; "
              "until grep -q $PWD/model data; do sleep 0.02; done; rm -r many")
    done = hotlens("record", *options, "-e", "cpu-clock:u", "-c", "200000", "-o", "data", "--",
                   "sh", "-c", script,
                   preexec_fn=few_files)
    names, messages = report("data", preexec_fn=few_files)
    assert "cache" not in done.stderr and "many" not in messages
    assert all(names[f"work_{number:03}"] for number in range(count))


@pytest.mark.parametrize("mode, shown", [(1, "/lib/modules/9/kvm.ko"), (2, "[kvm]")])
def test_script_prints_a_modules_path_only_if_it_is_listed_as_kernel_code(tmp_path, mode, shown):
    data = recording(tmp_path,
                     f"binary path=/lib/modules/9/kvm.ko mode={mode} build_id={'01' * 20}",
                     f"mmap pid=-1 mode=1 start={MODULE_BASE} size=8192 path=/lib/modules/9/kvm.ko",
                     f"sample mode=1 ip={MODULE_BASE}")
    assert f"({shown})" in hotlens("script", "-i", data, "-F", "ip,dso").stdout


def test_a_function_in_a_section_with_a_number_past_16_bits(tmp_path):
    (tmp_path / "many.s").write_text(
        "".join(f'.section .text.{n},"ax"\n.byte 0\n' for n in range(65600))
        + ".type late, %function\nlate: .byte 0\n.size late, 1\n")
    run(need("as"), "many.s", "-o", "many.ko")
    data = recording(tmp_path, f"mmap pid=-1 mode=1 start={MODULE_BASE} size=0x20000 path=/many.ko",
                     f"sample mode=1 ip={MODULE_BASE + 65600}")
    assert report(data, "--symfs", tmp_path) == ({"late": 1}, "")
