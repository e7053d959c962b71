"""The fuzz targets without libFuzzer: past findings, and seeded damage to every kind of input."""
import sys

import pytest
from harness import BUILD, DATA, ROOT, need, run, tool

FINDINGS = ROOT / "tests/fuzz/findings"
# For each target, how many damaged copies of each seed are read.
COPIES = {"recording": 100, "spe": 60, "flow": 60, "unwind": 40, "bundle": 100, "elf": 60,
          "dwarf": 60, "kallsyms": 300, "jit": 300, "events": 30}
BUNDLED = sorted(path for path in DATA.glob("*/*.data"))


def replay(target, copies, paths, folder, **env):
    done = run(tool("fuzz/replay"), target, copies, *paths, env={"TMPDIR": str(folder), **env},
               timeout=600, status=None)
    # Not an assertion, which would be tried again.
    if done.returncode or done.stderr.splitlines() != list(map(str, paths)):
        raise RuntimeError(f"exit {done.returncode}; the input is under {folder}\n{done.stderr}")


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
