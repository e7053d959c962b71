"""Large debug information is kept only in part, and read once for all recordings of a build."""
import ctypes
import shutil

import pytest
from debug_info import address_of, ask, code_addresses, llvm
from diff_support import sampled, samples
from harness import hotlens, need, run

FIELDS = "".join(f"char member_{number}[{number + 1}];" for number in range(9000))
SOURCE = f"""static struct {{ {FIELDS} }} data __attribute__((used));
static inline __attribute__((always_inline)) int inner(int x) {{ return x * x + 1; }}
static __attribute__((used)) int outer(int x) {{ return inner(x) ^ inner(x + 3); }}
"""


def large_program(folder, compiler, copies, *flags):
    """Returns it with plain and with compressed debug information."""
    (folder / "unit.c").write_text(SOURCE)
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    run(compiler, "-O1", "-g", *flags, "-c", "unit.c", "main.c", cwd=folder)
    run(need("gcc"), *["unit.o"] * copies, "main.o", "-o", "plain", cwd=folder)
    run(need("objcopy"), "--compress-debug-sections=zlib", "plain", "packed", cwd=folder)
    return folder / "plain", folder / "packed"


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.parametrize("compiler", ["gcc", "clang", "long root"])
def test_compressed_units_answer_as_plain_ones(tmp_path, compiler):
    # clang gives no table of addresses, so the root entry of every unit is read.
    flags = ["-gdwarf-4", "-mllvm", "-dwarf-inlined-strings=Enable",
             f"-fdebug-compilation-dir={'/folder' * 1500}"] if compiler == "long root" else []
    plain, packed = large_program(tmp_path, need("gcc") if compiler == "gcc" else llvm("clang"), 45,
                                  *flags)
    assert plain.stat().st_size > 9 << 20 > 2 * packed.stat().st_size
    questions = [f"function {address}" for address in code_addresses(plain, 300)][::-1]
    expected, _ = ask(plain, questions)
    answers, done = ask(packed, questions)
    assert answers == expected and done.stderr == ""
    assert sum("outer" in "".join(answer) for answer in answers) > 45


@pytest.mark.slow
def test_damage_anywhere_in_the_stream_is_said(tmp_path):
    _, packed = large_program(tmp_path, need("gcc"), 45)
    content = bytearray(packed.read_bytes())
    content[len(content) // 2] ^= 4
    packed.write_bytes(content)
    _, done = ask(packed, [f"function {address_of(packed, 'main')}"], status=None)
    assert ".debug_info: the compressed data is corrupt" in done.stderr


def small_program(folder, name, body):
    (folder / "main.c").write_text(f"int {name}(int x) {{ return {body}; }} int main(void) {{}}\n")
    run(need("gcc"), "-g", "main.c", "-o", "program", cwd=folder)
    return folder / "program"


def openings(path, *words):
    """How often hotlens opens the file. Its folder is watched too, or equal events would merge."""
    libc, in_open = ctypes.CDLL(None), 0x20
    with open(libc.inotify_init(), "rb", buffering=0) as events:
        for watched in path, path.parent:
            assert libc.inotify_add_watch(events.fileno(), bytes(watched), in_open) > 0
        hotlens(*words)
        return events.read(1 << 20).count(path.name.encode() + b"\0")


@pytest.mark.parametrize("command", ["diff", "html"])
def test_a_build_is_opened_once_for_all_recordings(tmp_path, command):
    program = small_program(tmp_path, "work", "x")
    paths = [sampled(tmp_path / f"{i}.data", (program, {"work": 50 + i})) for i in range(4)]
    words = ([*paths[:2], "--vs", *paths[2:]] if command == "diff" else
             ["-o", tmp_path / "page", "--baseline", paths[0], "--baseline", paths[1],
              "-i", paths[2]])
    once = openings(program, "report", "--stdio", "-i", paths[0])
    assert openings(program, command, *words) == once > 0


def test_builds_of_one_path_stay_apart(tmp_path):
    old = sampled(tmp_path / "old.data", (small_program(tmp_path, "before", "x"), {"before": 50}))
    cache = {"PERF_BUILDID_DIR": str(tmp_path / "cache")}
    hotlens("buildid-cache", "--add", tmp_path / "program", env=cache)
    new = sampled(tmp_path / "new.data", (small_program(tmp_path, "after", "-x"), {"after": 70}))
    again = shutil.copy(old, tmp_path / "again.data")
    assert samples(old, new, again, env=cache) == {
        "before": [50, 0, 50], "after": [0, 70, 0]}
