"""The fuzz targets without libFuzzer: past findings, and seeded damage to every kind of input."""
import random
import sys

import pytest
from harness import BUILD, DATA, ROOT, corpus, hotlens, need, run, tool

FINDINGS = ROOT / "tests/fuzz/findings"
# For each target, how many damaged copies of each seed are read.
COPIES = {"recording": 100, "spe": 60, "flow": 60, "unwind": 40, "bundle": 100, "elf": 60,
          "dwarf": 60, "kallsyms": 300, "jit": 300, "go": 200, "events": 30, "remarks": 300,
          "control": 100, "zlib": 200}
BUNDLED = sorted(path for path in DATA.glob("*/*.data"))


def replay(target, copies, paths, folder, **env):
    done = run(tool("fuzz/replay"), target, copies, *paths, env={"TMPDIR": str(folder), **env},
               timeout=600, status=None)
    assert done.returncode == 0 and done.stderr.splitlines() == list(map(str, paths)), \
        f"exit {done.returncode}; the input is under {folder}\n{done.stderr}"


@pytest.mark.parametrize("target", COPIES)
def test_damaged_seeds_and_past_findings_are_survived(tmp_path, target):
    for program in "clang-19", "llvm-strip-19", "qemu-aarch64", "dwz", "zstd":
        need(program)
    run(sys.executable, ROOT / "tests/fuzz/seeds.py", BUILD, tmp_path, target)
    sysfs = {"SYSFS_PATH": str(tmp_path / "sysfs")}
    replay(target, COPIES[target], sorted(tmp_path.glob(f"seeds/{target}/*")), tmp_path, **sysfs)
    if findings := sorted(FINDINGS.glob(f"{target}/*")):
        replay(target, 10, findings, tmp_path, **sysfs)


@pytest.mark.parametrize("path", BUNDLED, ids=lambda path: path.parent.name)
def test_bundled_recordings_are_cut_and_changed_all_over(tmp_path, path):
    replay("recording", 90, [path], tmp_path)


def damaged_copies(whole, count):
    """Half are cut, evenly over the file; the others have bytes changed, most near the ends."""
    chance = random.Random(len(whole))
    for number in range(count // 2):
        yield whole[:int((number + chance.random()) * len(whole) / (count // 2))]
        copy = bytearray(whole)
        for _ in range(chance.randrange(1, 20)):
            at = chance.randrange(min(len(whole), chance.choice([500, 5000, len(whole)])))
            copy[chance.choice([at, -1 - at])] = chance.choice([0, 255, chance.randrange(256)])
        yield copy


def assert_ends_well(*words):
    done = hotlens(*words, status=None)
    assert done.returncode == 0 or done.returncode == 1 and "error: " in done.stderr, done
    return done.returncode


@pytest.mark.parametrize("path", BUNDLED, ids=lambda path: path.parent.name)
def test_bundled_recordings_with_their_binaries_damaged(tmp_path, path):
    binary, = (file for file in (path.parent / "symfs").rglob("*") if file.is_file())
    for target in "elf", "dwarf":
        replay(target, 40, [binary], tmp_path)
    statuses = set()
    for content in damaged_copies(binary.read_bytes(), 8):
        (tmp_path / binary.name).write_bytes(content)
        statuses.add(assert_ends_well("annotate", "--stdio", "--source", "-i", path, "--symfs",
                                      f"{tmp_path},flat"))
    assert 1 in statuses


@pytest.mark.parametrize("command", ["report --header -I", "script", "report -D"])
def test_the_small_recordings_of_the_corpus_are_cut_and_changed(tmp_path, command):
    small = [path for path in sorted(corpus("public").glob("*.data"))
             if path.is_file() and path.stat().st_size < 100000]
    assert small
    for content in (copy for path in small for copy in damaged_copies(path.read_bytes(), 4)):
        (tmp_path / "data").write_bytes(content)
        assert_ends_well(*command.split(), "-i", tmp_path / "data", "--symfs", tmp_path)
