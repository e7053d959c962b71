"""Names from assembly, split functions, unusual links, other languages and debug packages."""
import platform
import re
import struct
from pathlib import Path

import pytest

from harness import build, hotlens, make_recording, need, run
from test_symbol_tables import stubs, symbols

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is for x86-64")
BASE = 0x7f0000000000


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def library(name, text, *flags, compiler="gcc"):
    Path(name).write_text(text)
    return build(name, "libx.so", "-shared", "-fPIC", "-Wl,--build-id", *flags,
                 compiler=compiler).resolve()


def starts(binary):
    return {name: int(value, 16) for value, name in
            re.findall(r"^(\w+) \w (\S+)$", run(need("nm"), binary).stdout, re.M)}


def sampled(path, addresses, *options, more=""):
    """The rows of a report on samples in a library, and what was said."""
    make_recording(Path("perf.data"), f"arch value=x86_64\nevent\n"
                   f"mmap start={BASE} size=0x10000 path={path} {more}\n" +
                   "".join(f"sample ip={BASE + address}\n" for address in addresses))
    done = hotlens("report", "--stdio", "-F", "sample,sym", *options)
    rows = re.findall(r"^ +(\d+) +\[.\] (.*?) *$", done.stdout, re.M)
    return sorted((name, int(count)) for count, name in rows), done.stderr


def test_local_labels_belong_to_their_function():
    binary = library("x.s", """.globl first, second
        first: xor %eax, %eax
        first.loop: dec %edi; jnz first.loop; ret
        first.never: ret
        second: test %edi, %edi; jz out
        again: call helper; dec %edi; jnz again; ret
        out: ret
        .balign 16
        helper: nop
        more: ret
        .balign 16
        unused: ret
        .section .note.GNU-stack, "", @progbits\n""")
    at = starts(binary)
    labels = "first first.loop first.never second again out helper more unused".split()
    assert sampled(binary, [at[label] for label in labels])[0] == [
        ("first", 3), ("helper", 2), ("second", 3), ("unused", 1)]


@pytest.mark.parametrize("order", [[], ["-Wl,--shuffle-sections=.text*=1"]], ids=["near", "far"])
def test_the_blocks_of_a_function_are_one_row(order):
    need("ld.lld")
    body = "(int n) { int t = 0; while (n--) if (g(n)) t += g(t); return t; }\n"
    binary = library("x.c", f"int g(int);\nint f{body}int h{body}", "-fbasic-block-sections=all",
                     "-ffunction-sections", "-fuse-ld=lld", *order, compiler="clang")
    parts = {name: at for name, at in starts(binary).items() if re.match(r"[fh](\.__part|$)", name)}
    text = re.search(r"LOAD +(\w+) (\w+) .* R E", run(need("readelf"), "-lW", binary).stdout)
    shift = int(text[2], 16) - int(text[1], 16)
    assert len(parts) > 4
    assert sampled(binary, [at - shift for at in parts.values()])[0] == [
        (owner, sum(name[0] == owner for name in parts)) for owner in "fh"]


CALLS = "void a(void), b(void);\nvoid one(void) { a(); b(); a(); }\nint two(int x) { return -x; }\n"


@pytest.mark.parametrize("flags", [
    "-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv", "-fcf-protection -Wl,-z,ibtplt,-z,now",
    "-fuse-ld=lld", "-m32"])
def test_a_binary_without_section_headers(flags):
    binary = library("x.c", CALLS, *flags.split())
    wanted = {start: row[-1] for start, row in symbols(binary).items()
              if row[-1] in ("one", "two", "a@plt", "b@plt")}
    content = bytearray(binary.read_bytes())
    is_wide = content[4] == 2
    struct.pack_into("<I", content, 40 if is_wide else 32, 0)
    struct.pack_into("<I", content, 60 if is_wide else 48, 0)
    binary.write_bytes(content)
    assert len(wanted) == 4
    assert wanted.items() <= {start: row[-1] for start, row in symbols(binary).items()}.items()


def call_targets(binary, function):
    text = run(need("objdump"), f"--disassemble={function}", binary).stdout
    return [int(target, 16) for target in re.findall(r"\t(?:call|jmp) +(\w+) <", text)]


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,now"], ["-m32"]], ids=["lazy", "now", "i386"])
def test_retpoline_stubs(flags):
    binary = library("x.c", CALLS, "-fuse-ld=lld", "-Wl,-z,retpolineplt", *flags)
    named = stubs(binary)
    assert [named.get(target) for target in call_targets(binary, "one")][-3:] == [
        "a@plt", "b@plt", "a@plt"]


@pytest.mark.parametrize("width", ["-m64", "-m32"])
def test_the_stubs_of_ifuncs(width):
    binary = library("x.c", """static int plain(void) { return 1; }
        static void *choose(void) { return plain; }
        static int fast(void) __attribute__((ifunc("choose")));
        int one(void) { return fast() + 1; }""", "-fuse-ld=lld", width)
    assert stubs(binary).get(call_targets(binary, "one")[-1]) == "fast@plt"


def shown(*names):
    binary = library("x.s", "".join(f".globl {name}\n.type {name},@function\n{name}: ret\n"
                                    f".size {name},1\n" for name in names), "-Wl,-z,noexecstack")
    found, at = symbols(binary), starts(binary)
    return [found[at[name]][-1] for name in names]


def test_names_of_d():
    bomb = "_D1fFS1a" + "B2QeQg" + "B2QiQk" * 60 + "Zv"
    assert shown("_D3std5stdio4File5closeMFZv", "_D3app4workFiAyaZd", "_Dmain", "_Data", bomb) == [
        "std.stdio.File.close", "app.work", "D main", "_Data", bomb]


def test_names_of_ada_need_its_runtime():
    assert shown("uv__run", "_ada_main") == ["uv__run", "_ada_main"]
    assert shown("geometry__area", "_ada_main", "gnat_envp")[:2] == ["geometry.area", "main"]


@pytest.mark.parametrize("place", ["usr/lib/debug/.build-id/ID.debug", ".build-id/ID.debug",
                                   "usr/lib/debug/usr/lib/libx.so.debug"])
def test_a_stripped_library_and_its_unpacked_debug_package(place, monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    binary = library("x.c", "__attribute__((noinline)) static int hidden(int x) { return x * x; }\n"
                            "int open_one(int x) { return hidden(x) + 1; }\n")
    at = starts(binary)
    build_id = re.search(r"Build ID: (\w+)", run(need("readelf"), "-n", binary).stdout)[1]
    debug = Path("package", place.replace("ID", f"{build_id[:2]}/{build_id[2:]}"))
    for folder in debug.parent, Path("root/usr/lib"), Path("empty"):
        folder.mkdir(parents=True)
    run(need("objcopy"), "--only-keep-debug", binary, debug)
    run(need("strip"), binary, "-o", "root/usr/lib/libx.so")
    Path("root/usr/lib/os-release").write_text('NAME="Fedora"\nID=fedora\n')

    def report(hidden, others, *options):
        return sampled("/usr/lib/libx.so", [at["hidden"]] * hidden + [at["open_one"]] * others,
                       "--symfs", "root", *options, more=f"build_id={build_id}")

    said = report(60, 40)[1]
    assert re.fullmatch(r".*libx.so is stripped, so 60% .*DEBUGINFOD_URLS=.*fedora.*-debuginfo "
                        r"package.*--debug-dir\n", said)
    assert report(60, 900)[1] == ""
    assert report(60, 40, "--debug-dir", "empty:package") == (
        [("hidden", 60), ("open_one", 40)], "")
    assert "not a folder" in hotlens("report", "--debug-dir", "x.c", status=1).stderr
