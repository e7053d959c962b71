"""Which file gives a recording's samples their names, and what is said when none does."""
import ctypes.util
import functools
import gzip
import lzma
import os
import re
import shutil
import socket
import struct
import subprocess
import threading
import time
from collections import Counter
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import build, corpus, hotlens, make_recording, need, newest_perf, run

PROGRAM = """
static __attribute__((noinline)) int hidden(int n) { return n * n + %d; }
int main(int count, char **words) { (void)words; return hidden(count) + hidden(count + 1); }
"""
KERNEL = """
void _text(void) {}
int schedule(int n) { return n * 3 + %d; }
int do_idle(int n) { return schedule(n) + 7; }
"""
BASE = 0x10000000
KERNEL_BASE, SLIDE, MODULE_BASE = 0xffffffff81000000, 0x3200000, 0xffffffffc0000000


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("PERF_BUILDID_DIR", "DEBUGINFOD_URLS", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)


def compile_text(text, output, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    output.with_suffix(".c").write_text(text)
    return build(output.with_suffix(".c"), output, "-Wl,--build-id", *flags)


def build_id(binary):
    found = re.search(r"Build ID: (\w+)", run(need("readelf"), "-n", binary).stdout)
    return found[1] if found else None


def address_of(binary, name):
    return int(re.search(rf"^(\w+) . {name}$", run(need("nm"), binary).stdout, re.M)[1], 16)


def offset_of(binary, address):
    text = run(need("readelf"), "-lW", binary).stdout
    for fields in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", text):
        offset, start, size = (int(field, 16) for field in fields)
        if 0 <= address - start < size:
            return address - start + offset


def recording(folder, *lines):
    script = ["event name=cpu-clock type=1 config=0", *lines]
    features = [line for line in script if line.split()[0] in ("arch", "host", "release", "binary")]
    rest = [line for line in script if line not in features]
    return make_recording(folder / "perf.data", "\n".join(features + rest) + "\n")


def mapped(binary, path=None, start=BASE, pid=1):
    identity = (f"size=0x1000000 build_id={build_id(binary)}" if build_id(binary) else
                f"size={binary.stat().st_size} inode={binary.stat().st_ino} time=0")
    return f"mmap pid={pid} start={start} path={path or binary} {identity}"


def sampled(binary, name, path=None, pid=1):
    """A recording with one sample in a function."""
    ip = BASE + offset_of(binary, address_of(binary, name)) + 1
    return recording(binary.parent, mapped(binary, path, pid=pid), f"sample pid={pid} ip={ip}")


def rows_of(text):
    rows = [line.split("\t") for line in text.splitlines() if line.strip() and line[0] != "#"]
    names = Counter()
    for samples, name in rows:
        names[name.strip()[4:]] += int(samples)
    return names


REPORT = ["report", "--stdio", "-t", "\t", "-F", "sample,sym", "-g", "none", "--no-children"]


def report(data, *options, **more):
    """The samples of each name, and the messages."""
    done = hotlens(*REPORT, "-i", data, *options, **more)
    return rows_of(done.stdout), done.stderr


def assert_named(data, name, *options, **more):
    assert report(data, *options, **more) == ({name: 1}, "")


def unnamed_with_message(data, *options, **more):
    names, messages = report(data, *options, **more)
    assert names and all(name.startswith("0x") for name in names)
    return messages


def place(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
    return target


def split_debug(binary):
    debug = binary.with_suffix(".debug")
    run(need("objcopy"), "--only-keep-debug", binary, debug)
    run("objcopy", "--strip-all", binary)
    return debug


def by_id(folder, identity, suffix=""):
    return folder / ".build-id" / identity[:2] / (identity[2:] + suffix)


@pytest.fixture
def program(tmp_path):
    return compile_text(PROGRAM % 1, tmp_path / "work/program")


def test_aliases_and_sizes_follow_perf(tmp_path):
    """Every address of a stretch of libc-like aliases and labels gets the name that perf gives."""
    text = ".text\n"
    kinds = [("globl", "function", 8), ("weak", "function", 8), ("local", "function", 8),
             ("globl", "notype", 8), ("globl", "function", 0), ("local", "notype", 0)]
    pairs = [(a, b, spelling) for a in kinds for b in kinds
             for spelling in (("a", "b"), ("__long", "b"), ("a", "longer"), ("SyS", "sys"))]
    for number, (*pair, spelling) in enumerate(pairs):
        for (binding, kind, size), stem in zip(pair, spelling):
            name = f"{stem}_{number}"
            text += f".{binding} {name}\n.type {name}, %{kind}\n.size {name}, {size}\n{name}:\n"
        text += ".fill 16, 1, 0\n"
    (tmp_path / "aliases.s").write_text(text + "last: .fill 16, 1, 0\n")
    binary = build(tmp_path / "aliases.s", tmp_path / "aliases", "-nostdlib", "-static",
                   "-Wl,-elast")
    first = BASE + offset_of(binary, address_of(binary, "a_0"))
    data = recording(tmp_path, mapped(binary),
                     *(f"sample ip={first + at}" for at in range(0, 16 * len(pairs), 4)))
    expected = rows_of(run(newest_perf(), *REPORT, "-i", data).stdout)
    assert len(expected) > len(pairs)
    for number, (one, other, spelling) in enumerate(pairs):
        # So gcc leaves a static function that it has folded into another.
        if one[1:] == other[1:] == ("function", 8) and "__long" not in spelling and \
                {one[0], other[0]} in ({"local"}, {"local", "globl"}):
            names = sorted(f"{stem}_{number}" for stem in spelling)
            expected[" or ".join(names)] = sum(expected.pop(name, 0) for name in names)
    assert ({name: count for name, count in report(data)[0].items() if not name.startswith("0x")} ==
            {name: count for name, count in expected.items() if not name.startswith("0x")})


def test_stripped_arm_functions_that_unwind_alike_are_named_as_a_range(tmp_path):
    need("ld.lld")
    (tmp_path / "two.c").write_text("""void other(int *);
        static __attribute__((noinline)) int one(int n) { other(&n); return n; }
        static __attribute__((noinline)) int two(int n) { other(&n); return n + 2; }
        int both(int n) { return one(n) * two(n); }""")
    binary = build(tmp_path / "two.c", tmp_path / "two.so", "--target=armv7-linux-gnueabihf",
                   "-funwind-tables", "-ffunction-sections", "-shared", "-fPIC", "-nostdlib",
                   "-fuse-ld=lld", "-Wl,--build-id", compiler=need("clang-19", "clang"))
    data = sampled(binary, "two")
    one, two = address_of(binary, "one"), address_of(binary, "two")
    run(need("llvm-objcopy-19", "llvm-objcopy"), "--strip-all", binary)
    name, = report(data)[0]
    start, end = (int(bound, 16) for bound in name.split("-"))
    assert start == one < two < end
    for asked in name, hex(start):
        assert "100.00" in hotlens("annotate", "-i", data, asked).stdout
    assert report(data, "-S", name)[0] == {name: 1}


def test_a_rebuilt_program_is_refused_with_both_ids(program):
    data, recorded = sampled(program, "hidden"), build_id(program)
    assert_named(data, "hidden")
    compile_text(PROGRAM % 2, program)
    message = unnamed_with_message(data)
    assert message.count(str(program)) == 1 and recorded in message and build_id(program) in message


def test_dozens_of_missing_binaries_take_one_line(tmp_path):
    data = recording(tmp_path, *(line for n in range(1, 41) for line in (
        f"mmap pid=1 start={n * BASE} size=4096 path=/gone/lib{n:02}.so",
        f"sample ip={n * BASE + 1}")))
    message = unnamed_with_message(data)
    assert message.count("\n") == 1
    assert "/gone/lib01.so" in message and "35 more" in message and "--symfs" in message
    listed = hotlens(*REPORT, "-i", data, "-v").stderr
    assert all(listed.count(f"/gone/lib{n:02}.so") == 1 for n in range(1, 41))


def test_a_cut_binary_is_damage_with_a_place(program):
    data = sampled(program, "hidden")
    os.truncate(program, program.stat().st_size - 100)
    assert re.search(f"{program}: at offset 0x.*past the end", unnamed_with_message(data, status=1))


@pytest.mark.parametrize("layout", ["folder", "variable", "symfs"])
def test_the_build_id_cache_outlives_a_rebuild(tmp_path, program, layout):
    data = sampled(program, "hidden")
    cache = tmp_path / {"variable": "elsewhere", "symfs": "root/.debug"}.get(layout, "home/.debug")
    entry = by_id(cache, build_id(program))
    place(program, entry / "elf")
    compile_text(PROGRAM % 2, program)
    assert_named(data, "hidden", *(["--symfs", tmp_path / "root"] if layout == "symfs" else []),
                 env={"PERF_BUILDID_DIR": str(cache)} if layout == "variable" else {})


@pytest.mark.parametrize("id_flag", ["-Wl,--build-id", "-Wl,--build-id=none"])
@pytest.mark.parametrize("folder", ["bin", "bin/.debug", "usr/lib/debug/bin"])
def test_debuglink(tmp_path, id_flag, folder):
    program = compile_text(PROGRAM % 1, tmp_path / "bin/program", id_flag)
    data, start = sampled(program, "hidden", "/bin/program"), address_of(program, "hidden")
    debug = split_debug(program)
    run("objcopy", f"--add-gnu-debuglink={debug}", program)
    debug = place(debug, tmp_path / folder / debug.name)
    assert_named(data, "hidden", "--symfs", tmp_path)
    place(split_debug(compile_text(PROGRAM % 2, tmp_path / "other/program", id_flag)), debug)
    names, message = report(data, "--symfs", tmp_path)
    assert len(names) == 1 and int(next(iter(names)), 16) == start
    assert f"{debug} is the debug file of another build" in message


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-fuse-ld=lld"]])
def test_a_debug_package_names_samples_even_without_the_binary(tmp_path, flags):
    if "-fuse-ld=lld" in flags:
        need("ld.lld")
    program = compile_text(PROGRAM % 1, tmp_path / "bin/program", *flags)
    data = sampled(program, "hidden", "/bin/program")
    place(split_debug(program), by_id(tmp_path / "usr/lib/debug", build_id(program), ".debug"))
    assert_named(data, "hidden", "--symfs", tmp_path)
    program.unlink()
    assert_named(data, "hidden", "--symfs", tmp_path)


def test_mini_debug_info(program):
    data = sampled(program, "hidden")
    debug = split_debug(program)
    run("objcopy", "--strip-debug", debug)
    debug.write_bytes(lzma.compress(debug.read_bytes()))
    run("objcopy", "--add-section", f".gnu_debugdata={debug}", program)
    assert_named(data, "hidden")


def test_a_running_containers_own_files(tmp_path, program):
    inside = tmp_path / "inside"
    inside.mkdir()
    probe = run(need("unshare"), "-rm", "mount", "--bind", program.parent, inside, status=None)
    if probe.returncode:
        pytest.skip("mount namespaces are not allowed here")
    script = 'mount --bind "$0" "$1" && echo ready && read end'
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, program.parent, inside],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as container:
        container.stdout.readline()
        data = sampled(program, "hidden", inside / "program", container.pid)
        assert_named(data, "hidden")
    assert "not found" in unnamed_with_message(data)


def need_debuginfod_client():
    if not ctypes.util.find_library("debuginfod"):
        pytest.skip("libdebuginfod is not installed")


def test_debuginfod_gives_the_binary_and_its_symbols(tmp_path, program):
    """The protocol is plain HTTP. elfutils' own server cannot be kept to the loopback address."""
    need_debuginfod_client()
    data = sampled(program, "hidden", "/gone/program")
    served = tmp_path / "served/buildid" / build_id(program)
    place(split_debug(program), served / "debuginfo")
    place(program, served / "executable")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            assert "not found" in unnamed_with_message(data)
            assert_named(data, "hidden", env={
                "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                "no_proxy": "127.0.0.1"})
        finally:
            server.shutdown()


@pytest.mark.slow
def test_a_download_of_unknown_size_is_not_taken_for_silence(program):
    """The library's own limit, which asks for 100 KB in that time, is met by the padding."""
    need_debuginfod_client()
    data = sampled(program, "hidden", "/gone/program")

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(program.read_bytes())
            for _ in range(60 if self.path.endswith("executable") else 0):
                self.wfile.write(bytes(200000))
                time.sleep(0.1)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            assert_named(data, "hidden", env={
                "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                "DEBUGINFOD_TIMEOUT": "5", "no_proxy": "127.0.0.1"})
        finally:
            server.shutdown()


@pytest.mark.parametrize("limits", [{"DEBUGINFOD_TIMEOUT": "1"},
                                    {"DEBUGINFOD_TIMEOUT": "0", "DEBUGINFOD_MAXTIME": "1"}])
def test_a_silent_debuginfod_is_waited_for_once(tmp_path, limits):
    need_debuginfod_client()
    data = recording(tmp_path, *(line for n in range(1, 200) for line in (
        f"mmap pid=1 start={n * BASE} size=4096 path=/gone/{n} build_id={n:040}",
        f"sample ip={n * BASE + 1}")))
    with socket.create_server(("127.0.0.1", 0)) as server:
        message = unnamed_with_message(data, env={
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
            **limits, "no_proxy": "127.0.0.1"})
    assert message.count("going on without debuginfod") == 1


def make_kernel(path, version=1):
    if struct.calcsize("P") != 8:
        pytest.skip("the compiler here is not for 64 bits")
    return compile_text(KERNEL % version, path, "-O0", "-nostdlib", "-static", "-Wl,-e_text",
                        f"-Wl,-Ttext-segment={KERNEL_BASE:#x}")


def kernel_recording(kernel, *more, name="schedule"):
    start = address_of(kernel, "_text") + SLIDE
    lines = [f"mmap pid=-1 mode=1 start={start} size=0x100000 offset={start} "
             "path=[kernel.kallsyms]_text", *more]
    if not more:
        lines.append(f"sample mode=1 ip={address_of(kernel, name) + SLIDE + 1}")
    return recording(kernel.parent, "host value=far-away", "release value=9.9",
                     f"binary path=[kernel.kallsyms] mode=1 build_id={build_id(kernel)}",
                     *lines)


def kallsyms_of(kernel, slide, newline="\n"):
    rows = [line.split(" ", 1) for line in run("nm", "-n", kernel).stdout.splitlines()]
    return "".join(f"{int(address, 16) + slide:x} {rest}{newline}" for address, rest in rows)


@pytest.fixture
def kernel(tmp_path):
    return make_kernel(tmp_path / "kernel/image")


def test_vmlinux_is_slid_to_where_it_ran(tmp_path, kernel):
    data = kernel_recording(kernel)
    assert_named(data, "schedule", "-k", kernel)
    other = make_kernel(tmp_path / "other/image", 2)
    assert build_id(other) in unnamed_with_message(data, "-k", other)
    place(kernel, tmp_path / "root/usr/lib/debug/boot/vmlinux-9.9")
    assert_named(data, "schedule", "--symfs", tmp_path / "root")
    assert "-k" in unnamed_with_message(data, "--symfs", tmp_path / "root", "--ignore-vmlinux")


@pytest.mark.parametrize("slide, newline", [(SLIDE, "\n"), (0x600000, "\r\n"), (2 * SLIDE, "\n")])
def test_kallsyms_of_any_boot(tmp_path, kernel, slide, newline):
    data, listing = kernel_recording(kernel), tmp_path / "kallsyms"
    listing.write_bytes(f"{0x1000:016x} D per_cpu\n{kallsyms_of(kernel, slide, newline)}".encode())
    assert_named(data, "schedule", "--kallsyms", listing)
    place(listing, tmp_path / "home/.debug/[kernel.kallsyms]" / build_id(kernel) / "kallsyms")
    assert_named(data, "schedule")


def test_a_bad_kallsyms_is_damage_with_a_place(tmp_path, kernel):
    good = kallsyms_of(kernel, SLIDE)
    (tmp_path / "kallsyms").write_text(good + "nonsense\n")
    names, message = report(kernel_recording(kernel), "--kallsyms", tmp_path / "kallsyms", status=1)
    assert names == {"schedule": 1} and f"kallsyms: at offset {len(good):#x}" in message


@pytest.mark.parametrize("cut", [-70000, *range(-1, 26, 3)])
def test_kallsyms_may_be_cut_into_pieces_anywhere(tmp_path, kernel, cut):
    """The first piece ends `cut` bytes into the line that matters."""
    lines = sorted(kallsyms_of(kernel, SLIDE, "\r\n").splitlines(keepends=True),
                   key=lambda line: "schedule" not in line)
    good = f"{0x1000:016x} D ".ljust(65536 - cut - 2, "x") + "\r\n" + "".join(lines)
    (tmp_path / "kallsyms").write_bytes(f"{good}nonsense".encode())
    names, message = report(kernel_recording(kernel), "--kallsyms", tmp_path / "kallsyms", status=1)
    assert names == {"schedule": 1} and f"kallsyms: at offset {len(good):#x}" in message


def test_the_hosts_kallsyms_never_names_another_machines_kernel(tmp_path):
    with open("/proc/kallsyms") as listing:
        start = next(int(line.split()[0], 16) for line in listing if line.split()[1] in "tT")
    start = start or KERNEL_BASE
    data = recording(tmp_path, "host value=far-away", f"release value={os.uname().release}",
                     f"mmap pid=-1 mode=1 start={start} size=0x100000 offset={start} "
                     "path=[kernel.kallsyms]_text", f"sample mode=1 ip={start + 0x8000}")
    assert "--kallsyms" in unnamed_with_message(data)


def zstd_compress(content):
    return run(need("zstd"), input=content).stdout


@pytest.mark.parametrize("name", ["/lib/modules/9.9/kernel/my-disk.ko{}", "[my_disk]"])
@pytest.mark.parametrize("suffix, pack", [("", bytes), (".gz", gzip.compress),
                                          (".xz", lzma.compress), (".zst", zstd_compress)])
def test_modules_from_their_files(tmp_path, kernel, name, suffix, pack):
    module = compile_text(KERNEL % 3, tmp_path / "my-disk.ko", "-O0", "-r")
    data = kernel_recording(
        kernel, f"mmap pid=-1 mode=1 start={MODULE_BASE} size=8192 path={name.format(suffix)}",
        f"sample mode=1 ip={MODULE_BASE + address_of(module, 'do_idle')}")
    module.write_bytes(pack(module.read_bytes()))
    place(module, tmp_path / f"lib/modules/9.9/kernel/my-disk.ko{suffix}")
    (tmp_path / "lib/modules/9.9/modules.dep").write_text(f"kernel/my-disk.ko{suffix}: a.ko\n")
    assert_named(data, "do_idle", "--symfs", tmp_path)
    done = hotlens("report", "-i", data, "--symfs", tmp_path, "--no-modules")
    assert "[my_disk]" in done.stdout and "do_idle" not in done.stdout and not done.stderr


def test_modules_from_kallsyms_of_the_same_boot_only(tmp_path, kernel):
    data = kernel_recording(kernel, f"mmap pid=-1 mode=1 start={MODULE_BASE} size=8192 "
                            "path=/gone/disk.ko", f"sample mode=1 ip={MODULE_BASE + 0x50}")
    listing = tmp_path / "kallsyms"

    def list_module_at(base):
        listing.write_text(kallsyms_of(kernel, SLIDE) + f"{base + 0x40:x} t disk_write\t[disk]\n"
                           f"{base:x} t disk_read\t[disk]\n")

    list_module_at(MODULE_BASE)
    assert_named(data, "disk_write", "--kallsyms", listing)
    list_module_at(MODULE_BASE - 0x1000)
    assert "/gone/disk.ko" in unnamed_with_message(data, "--kallsyms", listing)


def test_bpf_programs(kernel):
    assert_named(kernel_recording(kernel, f"ksymbol start={MODULE_BASE} size=64 name=bpf_prog_1_x",
                                  f"sample mode=1 ip={MODULE_BASE + 8}"), "bpf_prog_1_x")


NOP, RETURN = b"\x90", b"\xc3"


def mnemonics(data, name, *options):
    text = hotlens("annotate", "--stdio", "--no-source", "-i", data, *options, name).stdout
    return re.findall(r"^ +[\d.]+ +: +\w+: +(\w+)", text, re.M)


def test_kcore_dir_gives_names_and_code(tmp_path):
    data = recording(tmp_path, "arch value=x86_64", "host value=far-away",
                     f"mmap pid=-1 mode=1 start={KERNEL_BASE} size=4096 offset={KERNEL_BASE} "
                     "path=[kernel.kallsyms]_text", f"sample mode=1 ip={KERNEL_BASE + 17}")
    folder = place(data, tmp_path / "folder/data").parent
    (folder / "kcore_dir").mkdir()
    (folder / "kcore_dir/kallsyms").write_text(
        f"{KERNEL_BASE:x} T _text\n{KERNEL_BASE + 16:x} t patched\n{KERNEL_BASE + 19:x} t next\n")
    code = bytes(16) + NOP + NOP + RETURN + bytes(13)
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64,
                                                       56, 1, 0, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 7, 120, KERNEL_BASE, 0, len(code), len(code), 1)
    (folder / "kcore_dir/kcore").write_bytes(header + segment + code)
    assert_named(folder, "patched")
    assert [name[:3] for name in mnemonics(folder, "patched")] == ["nop", "nop", "ret"]


JIT_MEMORY = f"mmap pid=4000000 start={BASE} size=0x10000 path=//anon"


def test_perf_map(tmp_path):
    data = recording(tmp_path, JIT_MEMORY,
                     *(f"sample pid=4000000 ip={BASE + at}" for at in (0, 0x20, 0x28, 0x38)))
    assert "/tmp/perf-4000000.map" in unnamed_with_message(data, "--symfs", tmp_path)
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp/perf-4000000.map").write_bytes(
        f"{BASE + 0x20:x} 20 JS:*outer app.js:3\r\n0x{BASE:x} 0x10 old\n{BASE:x} 10 new\n"
        f"{BASE + 0x24:x} 8 inner".encode())
    names, message = report(data, "--symfs", tmp_path)
    assert names == {"new": 1, "JS:*outer app.js:3": 2, "inner": 1}
    assert "new code over 2 of its functions" in message


@pytest.mark.parametrize("label, name", [
    (".L11", "cases"), ("again", "cases"), ("exported", "exported"), ("after", "after")])
def test_local_labels_leave_their_function_whole(tmp_path, label, name):
    binary = compile_text(r'''
        asm(".text; .type cases, STT_FUNC; cases: .zero 16; .L11: .zero 16; again: .zero 16;"
            ".globl exported; exported: .zero 16; .size cases, . - cases; after: .zero 16");
        int main(void) { return 0; }''', tmp_path / "labels", "-Wa,-L", "-Wl,--discard-none")
    assert_named(sampled(binary, label), name)


def jit_entry(order, kind, layout, *fields, tail=b""):
    body = struct.pack(order + layout, *fields) + tail
    return struct.pack(order + "IIQ", kind, 16 + len(body), 0) + body


@pytest.mark.parametrize("order", "<>")
def test_jitdump_needs_no_inject(tmp_path, order):
    entry = functools.partial(jit_entry, order)
    dump = tmp_path / "jit-4000000.dump"
    dump.write_bytes(
        struct.pack(order + "IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, 4000000, 0, 0) +
        entry(2, "QQQII", BASE, 1, BASE, 42, 0, tail=b"app.js\0") +
        entry(0, "IIQQQQ", 1, 1, BASE, BASE, 2, 7, tail=b"compiled\0" + NOP + RETURN) +
        entry(1, "IIQQQQQ", 1, 1, 0, BASE, BASE + 0x100, 2, 7) +
        entry(0, "IIQQQQ", 1, 1, 0, 0, 9, 8, tail=b"unfinished")[:-3])
    data = recording(tmp_path, f"mmap pid=4000000 start=4096 size=4096 path={dump}", JIT_MEMORY,
                     f"sample pid=4000000 ip={BASE + 0x101}")
    assert_named(data, "compiled")
    assert "app.js:42" in hotlens("report", "--stdio", "-s", "srcline", "-i", data).stdout
    assert [name[:3] for name in mnemonics(data, "compiled")] == ["nop", "ret"]


@pytest.mark.parametrize("bias", [0, 0x40])
def test_jitdump_lines_are_right_for_each_writer(tmp_path, bias):
    def function(name, start, *lines):
        entries = b"".join(struct.pack("<QII", start + bias + offset, line, 0) + path + b"\0"
                           for offset, line, path in lines)
        return (jit_entry("<", 2, "QQ", start, len(lines), tail=entries) +
                jit_entry("<", 0, "IIQQQQ", 1, 1, start, start, 0x100, start,
                          tail=name + b"\0" + NOP * 0x100))

    dump = tmp_path / "jit-4000000.dump"
    dump.write_bytes(
        struct.pack("<IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, 4000000, 0, 0) +
        function(b"first", BASE, (0, 1, b"a.js"), (0x10, 2, b"a.js"), (0x50, 3, b"a.js")) +
        function(b"late", BASE + 0x100, (0x40, 4, b"a.js"), (0x80, 5, b"a.js")) +
        function(b"garbled", BASE + 0x200, (0, 6, b"b\0garbage"), (8, 7, b"b\0garbage")))
    data = recording(tmp_path, f"mmap pid=4000000 start=4096 size=4096 path={dump}", JIT_MEMORY,
                     *(f"sample pid=4000000 ip={BASE + offset}"
                       for offset in (0, 0x10, 0x50, 0x140, 0x180, 0x250)))
    text = hotlens("script", "-F", "ip,srcline", "-i", data).stdout
    assert re.findall(r"\w[\w.]*:\d+", text) == [f"a.js:{line}" for line in range(1, 6)]


def test_the_vdso_is_this_kernels_only_for_this_machine(tmp_path):
    with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb", 0) as memory:
        start, end = (int(word, 16) for word in next(
            line for line in maps if "[vdso]" in line).split()[0].split("-"))
        memory.seek(start)
        (tmp_path / "vdso").write_bytes(memory.read(end - start))
    listed = run(need("nm"), "-D", tmp_path / "vdso").stdout
    address = int(re.search(r"^(\w+) . \w*clock_gettime", listed, re.M)[1], 16)
    lines = [f"release value={os.uname().release}",
             f"mmap pid=1 start={start} size=8192 path=[vdso]",
             f"sample ip={start + offset_of(tmp_path / 'vdso', address)}"]
    assert "clock_gettime" in next(iter(report(recording(tmp_path, *lines))[0]))
    assert "[vdso]" in unnamed_with_message(recording(tmp_path, "host value=far-away", *lines))


def test_a_real_kernel_needs_no_symfs():
    names, _ = report(corpus("emulated/arm64/system.data"), "-k",
                      corpus("emulated/arm64/symfs/vmlinux"))
    assert names["security_file_permission"] == 180


def test_binaries_of_one_name_give_the_same_report_on_any_number_of_threads(tmp_path):
    """One has more places, but each worker meets all those of the other."""
    found = compile_text(PROGRAM % 1, tmp_path / "a/app")
    start, other = BASE + offset_of(found, address_of(found, "hidden")), 2 * BASE
    lines = [mapped(found), f"mmap pid=1 start={other} size=4096 path=/gone/app"]
    lines += [f"sample ip={other + place}" for place in range(5)]
    lines += [f"sample ip={start + place % 4} count=50" for place in range(4000)]
    data = recording(tmp_path, *lines)
    assert len({hotlens("report", "-i", data, "--jobs", jobs, "-s", "dso").stdout
                for jobs in (1, 8, 32)}) == 1


@pytest.mark.parametrize("layout, folder", [("flat", "root"), ("hierarchy", "root/opt/bin")])
def test_symfs_takes_a_layout(tmp_path, layout, folder):
    app = compile_text(PROGRAM % 1, tmp_path / folder / "app")
    ip = BASE + offset_of(app, address_of(app, "hidden"))
    run(need("objcopy"), "--only-keep-debug", app, f"{app}.debug")
    run(need("objcopy"), "--strip-all", f"--add-gnu-debuglink={app}.debug", app)
    data = recording(tmp_path, mapped(app, "/opt/bin/app"), f"sample ip={ip}")
    assert_named(data, "hidden", "--symfs", f"{tmp_path}/root,{layout}")
