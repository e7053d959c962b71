"""Source positions and inlined calls, against llvm-symbolizer."""
import json
import random
import re
import shutil

import pytest

from debug_info import (SOURCES, address_of, answer, ask, code_addresses, compile_in, llvm,
                        sections, symbols)
from harness import DATA, need, run

TWO_UNITS = [SOURCES / "first.cpp", SOURCES / "second.cpp"]
TEMPLATES = DATA / "pitfalls/templates.cpp"


def frames(binary, addresses):
    answers, done = ask(binary, [f"frames {address}" for address in addresses])
    assert done.stderr == ""
    return answers


def oracle(binary, addresses):
    def frame(entry, is_inlined):
        place = f"{entry['FileName'] or '??'}:{entry['Line']}:{entry['Column']}"
        return f"{entry['FunctionName'] if is_inlined else ''}\t{place}\t{entry['Discriminator']}"

    done = run(llvm("llvm-symbolizer"), "-i", "--no-demangle", "--output-style=JSON", "-e", binary,
               input="".join(f"{address}\n" for address in addresses))
    chains = [json.loads(line)["Symbol"] for line in done.stdout.splitlines()]
    for chain in chains:
        # Where there are no lines, llvm-symbolizer gives the file of the symbol table.
        if not chain[-1]["Line"] and "/" not in chain[-1]["FileName"]:
            chain[-1]["FileName"] = ""
    return [[frame(entry, entry is not chain[-1]) for entry in chain] for chain in chains]


def assert_agrees(binary, reference=None, inlined=True):
    addresses = code_addresses(binary)
    expected = oracle(reference or binary, addresses)
    assert any(":0:0" not in chain[0] for chain in expected)
    assert not inlined or any(len(chain) > 2 for chain in expected)
    for address, ours, theirs in zip(addresses, frames(binary, addresses), expected, strict=True):
        assert ours == theirs, hex(address)


@pytest.mark.slow
@pytest.mark.parametrize("command", [
    "g++", "g++ -gdwarf-2 -gstrict-dwarf", "g++ -gdwarf-3", "g++ -gdwarf-4 -fdebug-types-section",
    "g++ -gdwarf64", "g++ -flto", "g++ -gz", "g++ -gz=zlib-gnu", "g++ -g1",
    "g++ -gsplit-dwarf", "g++ -gsplit-dwarf -gdwarf-4", "g++ -ffunction-sections -Wl,--gc-sections",
    "clang++", "clang++ -gdwarf-4", "clang++ -gline-tables-only", "clang++ -gdwarf64",
    "clang++ -flto -fuse-ld=lld", "clang++ -flto=thin -fuse-ld=lld", "clang++ -gsplit-dwarf",
    "clang++ -fuse-ld=lld -ffunction-sections -Wl,--gc-sections -fdebug-prefix-map=/=./",
    "clang++ -fdebug-info-for-profiling -fbasic-block-sections=all",
])
def test_every_address(command, tmp_path):
    binary = compile_in(tmp_path, *command.split(), *TWO_UNITS)
    if "zlib-gnu" in command:
        run(need("objcopy"), "--decompress-debug-sections", binary, tmp_path / "plain")
        assert_agrees(binary, tmp_path / "plain")
    else:
        assert_agrees(binary, inlined="strict" not in command)


@pytest.fixture(scope="module")
def two_units(tmp_path_factory):
    return compile_in(tmp_path_factory.mktemp("two_units"), "g++", *TWO_UNITS)


def test_zstd_in_a_separate_file(two_units, tmp_path):
    objcopy = llvm("llvm-objcopy")
    run(objcopy, "--only-keep-debug", "--compress-debug-sections=zstd", two_units, tmp_path / "dbg")
    run(objcopy, "--strip-debug", "--add-gnu-debuglink=dbg", two_units, "program", cwd=tmp_path)
    assert_agrees(tmp_path / "program", two_units)


@pytest.mark.parametrize("options", [[], ["--dwarf-5"]])
def test_dwz(two_units, options, tmp_path):
    for name in "one", "other":
        shutil.copy(two_units, tmp_path / name)
    run(need("dwz"), *options, "-m", "common", "one", "other", cwd=tmp_path)
    assert_agrees(tmp_path / "one", two_units)
    main = f"function {address_of(two_units, 'main')}"
    assert answer(tmp_path / "one", main) == answer(two_units, main)

    (tmp_path / "common").unlink()
    _, done = ask(tmp_path / "one", [f"frames {at}" for at in code_addresses(two_units)])
    assert re.fullmatch(r".*shared debug file common is missing.*\n", done.stderr)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["clang++", "clang++ -gdwarf-4 -fdebug-types-section",
                                     "g++ -gdwarf-4", "g++ -fdebug-types-section"])
def test_split_dwarf_gives_the_frames_of_a_plain_build(command, tmp_path):
    plain = compile_in(tmp_path, *command.split(), *TWO_UNITS).rename(tmp_path / "plain")
    binary = compile_in(tmp_path, *command.split(), "-gsplit-dwarf", *TWO_UNITS)
    assert_agrees(binary, plain)
    if command == "g++ -fdebug-types-section":  # no packager reads these
        return
    run(llvm("llvm-dwp"), "-e", binary, "-o", tmp_path / "program.dwp", cwd=tmp_path)
    for dwo in tmp_path.glob("*.dwo"):
        dwo.unlink()
    assert_agrees(binary, plain)


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["deleted", "rebuilt"])
def test_lines_outlive_their_dwo(fate, tmp_path):
    binary = compile_in(tmp_path, "g++", "-gsplit-dwarf", TEMPLATES).rename(tmp_path / "old")
    addresses = code_addresses(binary)
    expected = [["\t" + chain[0].split("\t", 1)[1]] for chain in frames(binary, addresses)]
    next(tmp_path.glob("*.dwo")).unlink()
    if fate == "rebuilt":
        compile_in(tmp_path, "g++", "-gsplit-dwarf", "-O1", TEMPLATES)
    answers, done = ask(binary, [f"frames {address}" for address in addresses])
    assert answers == expected
    assert re.fullmatch(r".*\.dwo files are missing or of another build.*\n", done.stderr)


@pytest.mark.parametrize("arch", ["x86_64", "arm64", "armhf", "riscv64", "ppc64el", "s390x"])
def test_bundled_binaries(arch):
    assert_agrees(DATA / arch / "symfs/opt/shapes/shapes", inlined=False)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("target", ["i386", "armv7", "aarch64_be", "riscv32", "riscv64", "powerpc",
                                    "powerpc64", "x86_64"])
def test_other_targets_linked_and_as_modules(target, version, tmp_path):
    words = [f"--target={target}-linux", f"-gdwarf-{version}", SOURCES / "freestanding.c"]
    linked = compile_in(tmp_path, "clang", *words, "-nostdlib", "-static", "-fuse-ld=lld")
    assert_agrees(linked)
    if target.startswith("riscv"):  # linking shortens the code
        return
    linked = linked.rename(tmp_path / "linked")
    module = compile_in(tmp_path, "clang", *words, "-c")
    start, size = sections(linked)[".text"][0], sections(module)[".text"][2]
    assert frames(module, range(size)) == oracle(linked, range(start, start + size))


def test_rust(tmp_path, monkeypatch):
    rustc = need("rustc")
    monkeypatch.delenv("HOME")  # where rustup keeps its compilers
    run(rustc, "-O", "-g", SOURCES / "sums.rs", "-o", tmp_path / "program")
    assert_agrees(tmp_path / "program")


@pytest.mark.parametrize("command", ["gcc", "gcc -gdwarf-4", "gcc -fuse-ld=gold", "clang",
                                     "clang -gdwarf-4 -fuse-ld=lld"])
def test_discarded_code_does_not_cover_live_code(command, tmp_path):
    """The dropped function is long enough to reach from address 0 over all that is kept."""
    if "gold" in command:
        need("ld.gold")
    (tmp_path / "dead.c").write_text(
        "volatile int v;\n"
        "static inline __attribute__((always_inline)) void step(int i) { v += i; }\n"
        "void dead(void) {\n" + "step(v);\n" * 1000 + "}\n")
    binary = compile_in(tmp_path, *command.split(), "-ffunction-sections", "-Wl,--gc-sections",
                        "dead.c", DATA / "pitfalls/switch.c")
    assert "dead" not in [name for name, _, _ in symbols(binary)]
    found = str(frames(binary, code_addresses(binary)))
    assert "switch.c" in found and "dead.c" not in found


def test_threads_do_not_change_answers(two_units):
    questions = [f"frames {address}" for address in code_addresses(two_units)]
    random.Random(1).shuffle(questions)
    assert ask(two_units, questions, threads=1)[0] == ask(two_units, questions, threads=8)[0]


@pytest.mark.slow
def test_functions_that_hold_an_inlined_one(two_units, tmp_path):
    total = next(name for name, _, _ in symbols(two_units) if "total" in name)
    for name in "scale", "geometry::scale", "geometry::scale(long, long)", "_ZN8geometry5scaleEll":
        assert sorted(answer(two_units, f"inliners {name}")) == sorted(["_ZL4twinl", total])
    assert total in answer(two_units, "inliners box<long>::width")
    for name in "scal", "cale", "geometry", "other::scale", "second_unit":
        assert answer(two_units, f"inliners {name}") == []

    binary = compile_in(tmp_path, "g++", TEMPLATES)
    for name in "slowdiv", "mix":
        expected = [symbol for symbol, start, size in symbols(binary)
                    if name in str(oracle(binary, range(start, start + size)))]
        assert answer(binary, f"inliners {name}") == expected != []


def test_namesakes_are_told_apart(two_units):
    twins = [at for name, at, _ in symbols(two_units) if name == "_ZL4twinl"]
    declared = [answer(two_units, f"function {at}")[0].split()[-1] for at in twins]
    assert declared == [f"{TWO_UNITS[0]}:5:0", f"{TWO_UNITS[1]}:3:0"]
    for symbol, start in ("main", "main "), ("_Z11second_uniti", "second_unit "):
        assert answer(two_units, f"function {address_of(two_units, symbol)}")[0].startswith(start)


def test_damage_is_named(two_units, tmp_path):
    content = bytearray(two_units.read_bytes())
    content[sections(two_units)[".debug_line"][1] + 4] = 9
    (tmp_path / "bad").write_bytes(content)
    questions = [f"line {address_of(two_units, name)}" for name in ("main", "_Z11second_uniti")]
    answers, done = ask(tmp_path / "bad", questions, status=1)
    assert done.stderr == (f"{tmp_path}/bad: at offset 0x0 of .debug_line: "
                           "the line table has a version other than 2 to 5\n")
    assert answers == [["??:0:0"], answer(two_units, questions[1])]


@pytest.mark.damage
@pytest.mark.slow
@pytest.mark.parametrize("command", ["gcc", "gcc -gdwarf-4", "clang", "clang -gsplit-dwarf",
                                     "clang -gsplit-dwarf -gdwarf-4"])
def test_flipped_bytes(command, tmp_path):
    binary = victim = compile_in(tmp_path, *command.split(), SOURCES / "objects.c")
    if "split" in command:
        victim = tmp_path / "program.dwp"
        run(llvm("llvm-dwp"), "-e", binary, "-o", victim, cwd=tmp_path)
    questions = ["inliners count_hit", "layout bucket"]
    for at in code_addresses(binary, 100):
        questions += [f"frames {at}", f"function {at}", f"object {at} 5 8", f"object {at} 7 -16"]
    questions += [f"data {address_of(binary, 'table') + offset}" for offset in range(0, 120, 4)]
    original = victim.read_bytes()
    parts = [part for name, part in sections(victim).items() if ".debug" in name and part[2]]
    chance, reported = random.Random(command), 0
    for _ in range(100):
        content = bytearray(original)
        _, offset, size = chance.choice(parts)
        for _ in range(chance.choice([1, 2, 10])):
            byte = chance.choice([0, 255, chance.randrange(256)])
            content[offset + chance.randrange(size)] = byte
        victim.write_bytes(content)
        _, done = ask(binary, questions, status=None, timeout=20)
        assert done.returncode in (0, 1), done.stderr
        if done.returncode:
            assert f"{victim}: at offset 0x" in done.stderr
            reported += 1
    assert reported > 5
