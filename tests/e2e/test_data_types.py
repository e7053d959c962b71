"""Names for data, against what the compiler itself says of tests/data/debug/objects.c."""
import platform
import re
import shutil
import struct

import pytest

from debug_info import (SOURCES, address_of, answer, ask, compile_in, llvm, sections, symbols)
from harness import hotlens, need, run

X86_64_REGISTERS = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15".split()


@pytest.fixture(scope="module", params=[
    "gcc", "gcc -gdwarf-2", "gcc -gdwarf-4 -fdebug-types-section", "gcc -fno-omit-frame-pointer",
    "gcc -gsplit-dwarf -fdebug-types-section", "gcc -gsplit-dwarf -gdwarf-4", "gcc dwz", "g++",
    "g++ -fdebug-types-section", "g++ dwz", "clang", "clang -gdwarf-4", "clang++",
    "clang++ -gsplit-dwarf -fdebug-types-section dwp", "clang -gsplit-dwarf -gdwarf-4 dwp",
])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    compiler, *words = request.param.split()
    sources = [SOURCES / "objects.c"]
    if "++" in compiler:
        sources = ["-xc++", *sources, SOURCES / "objects_key.cpp"]
    flags = [word for word in words if word.startswith("-")]
    binary = compile_in(folder, compiler, "-no-pie", *flags, *sources)
    if "dwz" in words:
        shutil.copy(binary, folder / "other")
        run(need("dwz"), "-m", "common", binary, "other", cwd=folder)
    if "dwp" in words:
        run(llvm("llvm-dwp"), "-e", binary, "-o", "program.dwp", cwd=folder)
        for dwo in folder.glob("*.dwo"):
            dwo.unlink()
    return binary


def name_at(binary, address):
    return "".join(answer(binary, f"data {address}")).split("\t")[0]


def test_fields_of_globals(program):
    shown = [line.split("\t") for line in run(program).stdout.splitlines()]
    assert len(shown) >= 11
    for name, address, size in shown:
        for byte in 0, int(size) - 1:
            if name.endswith(".lock") and byte:  # only one member of the union reaches so far
                name, size = f"{name}.bytes[7]", "1"
            found = answer(program, f"data {int(address, 16) + byte}")[0].split("\t")
            assert (found[0], found[3]) == (name, size)


def test_shared_bytes_and_padding(program):
    table = address_of(program, "table")
    names = [name_at(program, table + offset) for offset in (28, 49, 52, 56, 57, 58, 59)]
    assert names == ["", "", "table[0]{.as_number|.as_float}", "table[0]{.ready|.busy}",
                     "table[0].level", "table[0].level", ""]
    assert name_at(program, 0) == ""


def test_variables_of_a_cache_line(program):
    line = address_of(program, "first_byte") & ~63
    found = [row.split("\t") for row in answer(program, f"variables {line}")]
    expected = {(at, size) for name, at, size in symbols(program)
                if at < line + 64 and at + size > line and not name.startswith("completed")}
    assert [(int(row[2]), int(row[3])) for row in found] == sorted(expected)


def test_layout(program):
    rows = [row.replace("short int", "short").replace("bucket::", "").split("\t")
            for row in answer(program, "layout bucket")]
    assert rows == [
        ["struct bucket", "104"],
        ["next", "0", "64", "struct bucket *", "struct bucket"],
        ["lock", "64", "64", "lock_t", ""],
        ["grid", "128", "96", "short[2][3]", ""],
        ["stats", "256", "128", "struct {...}", ""],
        ["", "384", "8", "struct {...}", ""],
        ["", "416", "32", "union {...}", ""],
        ["ready", "448", "1", "unsigned int", ""],
        ["busy", "449", "7", "unsigned int", ""],
        ["level", "456", "16", "unsigned int", ""],
        ["compare", "512", "64", "int (*)()", ""],
        ["names", "576", "64", "char **", "char *"],
        ["rows", "640", "64", "char (*)[5]", "char[5]"],
        ["state", "704", "32", "enum state", ""],
        ["secret", "768", "64", "struct opaque *", ""],
    ]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 operands")
def test_objects_behind_registers(program):
    _, offset, size = sections(program)[".probes"]
    probes = re.findall(rb"(.{8})([^\0]*)\0", program.read_bytes()[offset:offset + size], re.S)
    assert len(probes) == 10
    for address, text in probes:
        operand, expected = text.decode().split(";", 1)
        displacement, register = re.fullmatch(r"(-?\d*)\(%(\w+)\)", operand).groups()
        place = f"{struct.unpack('<Q', address)[0]} {X86_64_REGISTERS.index(register)}"
        found = "".join(answer(program, f"object {place} {displacement or 0}"))
        assert found.replace("\t", ";").replace("long int", "long") == expected


@pytest.mark.parametrize("version", [2, 5])
@pytest.mark.parametrize("target", ["powerpc", "armv7", "aarch64_be"])
def test_bit_fields_in_either_byte_order(target, version, tmp_path):
    binary = compile_in(tmp_path, "clang", f"--target={target}-linux", f"-gdwarf-{version}",
                        "-nostdlib", "-static", "-fuse-ld=lld", SOURCES / "freestanding.c")
    assert [row.split("\t")[:3] for row in answer(binary, "layout packet")[2:4]] == [
        ["urgent", "8", "1"], ["hops", "9", "11"]]
    assert name_at(binary, address_of(binary, "packet") + 13) == "packet.words[2]"


def test_a_tag_with_two_meanings_is_not_guessed(tmp_path):
    (tmp_path / "a.c").write_text("struct s { int a; } one; struct only { int c; } three;")
    (tmp_path / "b.c").write_text("struct s { long b; } two;")
    (tmp_path / "c.c").write_text("struct user { struct s *s; struct only *only; } u;"
                                  "int main() {}")
    binary = compile_in(tmp_path, "gcc", "a.c", "b.c", "c.c")
    answers, _ = ask(binary, ["layout s", "layout user"])
    assert answers[0] == []
    assert [row.split("\t")[-1] for row in answers[1][1:]] == ["", "struct only"]
    assert name_at(binary, address_of(binary, "two")) == "two.b"


def assembled(name, code):
    return f'__asm__(".text; .type {name}, @function; {name}: {code}; .size {name}, . - {name}");\n'


@pytest.mark.skipif(platform.machine() != "x86_64", reason="has x86 code")
@pytest.mark.parametrize("cold, code, shown, expected", [
    ("f.cold", "jmp .Ljoin", "f", "struct left"),
    ("f.cold", "lea right(%rip), %rbx; jmp .Ljoin", "f", None),
    ("f.cold", "mov 8(%rbx), %rax; ret", "f.cold", "struct left"),
    ("g.cold", "lea right(%rip), %rbx; jmp .Ljoin", "f", None),
    ("f.cold", "ret; nop; jmp .Ljoin", "f", None),
    ("f.cold", "call abort; jmp .Ljoin", "f", None),
    ("f.cold", "call getpid; jmp .Ljoin", "f", "struct left"),
], ids=["same type", "other type", "in the cold part", "unpaired part", "landing pad",
        "landing pad after a last call", "after a call"])
def test_every_way_to_an_access_decides_its_type(tmp_path, cold, code, shown, expected):
    (tmp_path / "a.c").write_text(
        "struct left { long a, b; } left; struct right { long c, d; } right; int main() {}\n"
        + assembled("f", f"lea left(%rip), %rbx; je {cold}; .Ljoin: mov 8(%rbx), %rax; ret")
        + assembled(cold, code))
    binary = compile_in(tmp_path, "gcc", "a.c")
    text = hotlens("annotate", "--stdio", "--code-with-type", "--binary", binary, shown).stdout
    line, = [line for line in text.splitlines() if "8(%rbx)" in line]
    assert re.findall(r"struct \w+", line) == ([expected] if expected else [])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="has x86 code")
@pytest.mark.parametrize("before, first_case, expected", [
    ("nop", "ret", "struct left"), ("rdtsc", "ret", "struct left"), ("cpuid", "ret", None),
    ("nop", "lea right(%rip), %rbx", None), ("nop", "jmp *%rsi", None)])
def test_a_pointer_is_followed_through_a_jump_table(tmp_path, before, first_case, expected):
    (tmp_path / "a.c").write_text(
        "struct left { long a, b; } left; struct right { long c, d; } right; int main() {}\n"
        + assembled("f", f"lea left(%rip), %rbx; {before}; cmp $1, %rdi; ja .Lend; "
                    "lea .Ltable(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; "
                    f"jmp *%rax; .La: {first_case}; .Lb: mov 8(%rbx), %rax; .Lend: ret; "
                    ".section .rodata; .Ltable: .long .La - .Ltable, .Lb - .Ltable; .text"))
    binary = compile_in(tmp_path, "gcc", "a.c")
    text = hotlens("annotate", "--stdio", "--code-with-type", "--binary", binary, "f").stdout
    line, = [line for line in text.splitlines() if "8(%rbx)" in line]
    assert re.findall(r"struct \w+", line) == ([expected] if expected else [])
