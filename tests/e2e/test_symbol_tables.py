"""The symbols that hotlens reads from a binary, against those that binutils read."""
import re

import pytest

from debug_info import sections
from harness import DATA, build, corpus, need, run, tool

ARCHES = ["x86_64", "arm64", "armhf", "ppc64el", "riscv64", "s390x"]
CALLER = "void first(void), second(void);\nvoid _start(void) { first(); second(); first(); }\n"
CALLED = "void first(void) {}\nvoid second(void) {}\n"


def symbols(binary, origin=None):
    """By start: end, content, source file and name."""
    done = run(tool("list_symbols"), binary)
    assert not done.stderr
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    return {int(start, 16): (int(end, 16), *rest) for start, end, kind, *rest in rows
            if origin in (None, kind)}


def stubs(binary):
    return {start: row[-1] for start, row in symbols(binary).items() if row[-1].endswith("@plt")}


def objdump_stubs(binary):
    options = [f"-j{name}" for name in (".plt", ".plt.sec", ".plt.got", ".text")]
    is_powerpc = "PowerPC" in run(need("readelf"), "-h", binary).stdout
    text = run(need("objdump"), "-d", *options[:4 if is_powerpc else 3], binary).stdout
    return {int(start, 16): name for start, name in re.findall(r"^(\w+) <(.*@plt)>:$", text, re.M)}


def assert_stubs_as_objdump(binary):
    expected = objdump_stubs(binary)
    assert expected
    first, _, size = sections(binary).get(".iplt", (0, 0, 0))  # objdump names none of those
    assert {start: name for start, name in stubs(binary).items()
            if not first <= start < first + size} == expected


def functions_by_readelf(binary):
    found = {}
    text = run(need("readelf"), "-sW", binary).stdout
    for value, size, name in re.findall(r": (\w+) +([1-9]\d*) FUNC .* \d+ (\S+)", text):
        found.setdefault(int(value, 16), []).append((int(size), name))
    return found


@pytest.mark.parametrize("arch", ARCHES)
def test_functions_and_stubs_of_each_architecture(arch):
    binary = DATA / arch / "symfs/opt/shapes/shapes"
    assert_stubs_as_objdump(binary)
    read = symbols(binary, "named")
    expected = functions_by_readelf(binary)
    assert len(expected) > 10
    for value, aliases in expected.items():
        thumb = value & 1 if arch == "armhf" else 0
        end, content, _, name = read[value - thumb]
        assert (end - value + thumb, name) in aliases
        assert (content == "thumb") == bool(thumb)
    assert not [row for row in read.values() if row[-1].startswith("$")]


@pytest.mark.parametrize("arch", ARCHES)
def test_stubs_of_each_libc(arch):
    assert_stubs_as_objdump(next(corpus(f"emulated/{arch}/symfs").rglob("libc.so.6")))


@pytest.mark.parametrize("flags", [
    "-Wl,-z,now", "-no-pie", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld",
    "-m32", "-m32 -no-pie -fno-pic", "-m32 -fcf-protection -Wl,-z,ibtplt"])
def test_stubs_of_x86_layouts(tmp_path, flags):
    if "x86-64" not in run(need("objdump"), "-f", tool("list_symbols")).stdout:
        pytest.skip("the compiler here is not for x86-64")
    if "lld" in flags:
        need("ld.lld")
    (tmp_path / "caller.c").write_text(CALLER)
    (tmp_path / "called.c").write_text(CALLED)
    word = flags.split()[:1] if "-m32" in flags else []
    library = build(tmp_path / "called.c", tmp_path / "called.so", "-shared", "-nostdlib", *word)
    assert_stubs_as_objdump(build(tmp_path / "caller.c", tmp_path / "caller", library, "-nostdlib",
                                  *flags.split()))


@pytest.mark.parametrize("target, flags", [
    ("aarch64-linux-gnu", "-mbranch-protection=standard -no-pie -Wl,-z,pac-plt"),
    ("aarch64_be-linux-gnu", "-pie"),
    ("armv7-linux-gnueabihf", "-marm"),
    ("riscv32-linux-gnu", "-mno-relax"),
    ("powerpc-linux-gnu", "-no-pie -fno-pic")])
def test_calls_lead_to_stubs_of_their_name(tmp_path, target, flags):
    """objdump misreads some of these tables, so the order of the calls is the oracle."""
    need("ld.lld")
    (tmp_path / "caller.c").write_text(CALLER)
    (tmp_path / "called.c").write_text(CALLED)
    common = [f"--target={target}", "-nostdlib", "-fuse-ld=lld", "-O0"]
    clang = need("clang-19", "clang")
    library = build(tmp_path / "called.c", tmp_path / "called.so", "-shared", "-fPIC", *common,
                    compiler=clang)
    binary = build(tmp_path / "caller.c", tmp_path / "caller", library, *common, *flags.split(),
                   compiler=clang)
    code = run(need("objdump"), "--disassemble=_start", binary).stdout
    run(need("objcopy"), "--strip-all", binary)
    targets = re.findall(r"\t(?:bl|jalr)\s+(?:.*# )?(\w+) <", code)
    assert [stubs(binary)[int(target, 16)] for target in targets] == [
        "first@plt", "second@plt", "first@plt"]


@pytest.mark.parametrize("arch", ["x86_64", "arm64", "ppc64el", "s390x"])
def test_stripped_functions_keep_their_bounds(tmp_path, arch):
    binary = DATA / arch / "symfs/opt/shapes/shapes"
    run(need("objcopy"), "--strip-all", binary, tmp_path / "stripped")
    unnamed = symbols(tmp_path / "stripped", "unnamed")
    functions = {start: aliases[0] for start, aliases in functions_by_readelf(binary).items()}
    wanted = {start: size for start, (size, name) in functions.items()
              if name in ("nested_loop", "recurse")}
    assert len(wanted) == 2
    for start, size in wanted.items():
        assert unnamed[start][0] == start + size and unnamed[start][-1] == hex(start)


def test_stripped_functions_need_no_search_table(tmp_path):
    binary = build(DATA / "pitfalls/switch.c", tmp_path / "switch", "-Wl,--no-eh-frame-hdr")
    run(need("objcopy"), "--strip-all", binary, tmp_path / "stripped")
    start, (end, *_) = next(row for row in symbols(binary).items() if row[1][-1] == "interp")
    assert symbols(tmp_path / "stripped", "unnamed")[start][0] == end


@pytest.mark.parametrize("mode, content", [("-marm", "-"), ("-mthumb", "thumb")])
def test_stripped_arm_functions_come_from_exidx(tmp_path, mode, content):
    need("ld.lld")
    (tmp_path / "two.c").write_text(
        "void other(int *);\n"
        "static __attribute__((noinline)) int small(int n) { other(&n); return n; }\n"
        "static __attribute__((noinline)) int large(int n) { int a[99]; other(a); return a[n]; }\n"
        "int both(int n) { return small(n) * large(n); }\n")
    binary = build(tmp_path / "two.c", tmp_path / "two.so", "--target=armv7-linux-gnueabihf", mode,
                   "-funwind-tables", "-fomit-frame-pointer", "-shared", "-fPIC", "-nostdlib",
                   "-fuse-ld=lld", compiler=need("clang-19", "clang"))
    run(need("objcopy"), "--strip-all", binary, tmp_path / "stripped")
    unnamed = symbols(tmp_path / "stripped", "unnamed")
    local = {value & ~1: aliases[0][0] for value, aliases in functions_by_readelf(binary).items()
             if aliases[0][1] != "both"}
    assert len(local) == 2
    for start, size in local.items():
        assert 0 <= unnamed[start][0] - start - size < 16 and unnamed[start][1] == content
        assert unnamed[start][-1] == f"{start:#x}-{unnamed[start][0]:#x}"


def test_static_functions_of_one_name_know_their_files(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.c").write_text(
            f"static int twin(void) {{ return '{name}'; }}\n"
            f"int {name}(void) {{ return twin(); }}\n")
    binary = build(tmp_path / "a.c", tmp_path / "ab.so", tmp_path / "b.c", "-O0", "-shared")
    files = sorted((name, file) for _, _, file, name in symbols(binary).values()
                   if name in ("twin", "a"))
    assert files == [("a", "-"), ("twin", "a.c"), ("twin", "b.c")]


def test_cxx_names_are_those_of_cxxfilt(tmp_path):
    binary = build(DATA / "pitfalls/templates.cpp", tmp_path / "templates", "-O0")
    read = symbols(binary)
    functions = functions_by_readelf(binary)
    mangled = "".join(aliases[0][1] + "\n" for aliases in functions.values())
    assert mangled.count("_Z") > 10
    expected = run(need("c++filt"), "-p", "-i", input=mangled).stdout.splitlines()
    assert [read[start][-1] for start in functions] == expected


def test_names_of_other_languages(tmp_path):
    shown = {"_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
             "_RNvNtCs1234_7mycrate3foo3bar": "mycrate::foo::bar",
             "camlStdlib__array__map_154": "Stdlib.array.map_154",
             "_Znot_mangled": "_Znot_mangled"}
    (tmp_path / "names.c").write_text("".join(f"int {name}(void) {{ return {n}; }}\n"
                                              for n, name in enumerate(shown)))
    binary = build(tmp_path / "names.c", tmp_path / "names.so", "-shared")
    assert set(shown.values()) <= {row[-1] for row in symbols(binary).values()}


def test_a_name_that_expands_without_end_stays_mangled(tmp_path):
    levels = "".join(f"S_IS{digit}_S{digit}_E" for digit in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    name = f"_ZN1bI1aIiiE{levels.replace('S_I', 'S0_I').replace('IS0_S0_E', 'IS1_S1_E')}E1fEv"
    (tmp_path / "bomb.c").write_text(f"int {name}(void) {{ return 1; }}\n")
    binary = build(tmp_path / "bomb.c", tmp_path / "bomb.so", "-shared")
    assert name in {row[-1] for row in symbols(binary).values()}
