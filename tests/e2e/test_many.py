"""Recordings with very many processes, binaries, mappings, events or lines of a perf map."""
import os
import random
import re
from pathlib import Path

import pytest

from caps import is_sanitized
from harness import BUILD, HOTLENS, ROOT, build, hotlens, make_recording, need, run

MANY = 1100  # above MANY_IMAGES in src/image/internal.h
BASE = 0x7f0000000000


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(ROOT / "bench/workloads/library.c", tmp_path_factory.mktemp("many") / "plugin.so",
                 "-O1", "-shared", "-fPIC", "-Wl,--build-id")


def shaped(folder, shape, size, binary):
    path = folder / f"{shape}-{size}.data"
    run(BUILD / "make_shape", path, shape, size, binary)
    return path


def rows(text):
    return sorted(line.split() for line in text.splitlines() if line.strip() and line[0] != "#")


def samples(path, *words):
    return hotlens("script", "-i", path, "-F", "ip,sym,dso", *words).stdout.splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("shape, size", [
    ("anonymous", MANY), ("processes", 300), ("libraries", MANY), ("remapped", 3000), ("cpus", 3),
    ("threads", 100), ("events", 5), ("stacks", 300)])
def test_a_shape_gives_perfs_rows(tmp_path, library, shape, size):
    words = ["report", "--stdio", "--no-children", "-g", "none", "-F", "sample,comm,dso,sym", "-i",
             shaped(tmp_path, shape, size, library)]
    ours = rows(hotlens(*words, "--jobs", 3).stdout)
    assert ours and ours == rows(run(need("perf"), *words, "--no-inline").stdout)


@pytest.mark.slow
@pytest.mark.parametrize("shape, size, command", [
    ("anonymous", 300, "report"), ("processes", 200, "report"), ("libraries", 60, "script"),
    ("remapped", 1000, "report"), ("threads", 50, "report"), ("events", 10, "report")])
def test_ten_times_the_size_takes_at_most_eleven_times_the_instructions(tmp_path, library, shape,
                                                                        size, command):
    if is_sanitized():
        pytest.skip("Valgrind cannot run a sanitized program")

    def instructions(count):
        done = run(need("valgrind"), "--tool=cachegrind", "--cache-sim=no",
                   "--cachegrind-out-file=/dev/null", HOTLENS, command, "--jobs=1", "-i",
                   shaped(tmp_path, shape, count, library), status=None)
        if "debuginfo reader" in done.stderr:
            pytest.skip("this Valgrind cannot read this compiler's DWARF")
        assert done.returncode == 0, done.stderr
        return int(re.search(r"I +refs: +([\d,]+)", done.stderr)[1].replace(",", ""))
    assert instructions(10 * size) <= 11 * instructions(size)


@pytest.mark.parametrize("strip", [False, True])
def test_a_binary_among_very_many_gives_the_same_answers(tmp_path, strip):
    """Its file is closed once its symbols are read, and opened again for anything else."""
    (tmp_path / "calls.c").write_text("""int puts(const char *);
        __attribute__((noinline)) static int inner(const char *s) { return puts(s) + 1; }
        int outer(const char *s) { return inner(s) * 3; }
        int pkg__entry(const char *s) __attribute__((alias("outer")));""")
    binary = build(tmp_path / "calls.c", tmp_path / "calls.so", "-shared", "-fPIC",
                   "-Wl,--build-id")
    starts = [int(line.split()[0], 16) for line in run(need("nm"), binary).stdout.splitlines()
              if line.endswith((" inner", " outer"))]
    if strip:
        run(need("strip"), binary)
    own = [f"mmap start={BASE} size=0x10000 path={binary}",
           *(f"sample ip={BASE + start} count={1 + i}" for i, start in enumerate(starts))]
    others = [f"mmap start={4096 * i} path=/nowhere/{i}.so" for i in range(1, MANY)]

    def answers(lines):
        path = make_recording(tmp_path / "perf.data", "\n".join(lines))
        bundle = tmp_path / f"{len(lines)}.tar.zst"
        hotlens("bundle", "-i", path, "-o", bundle)
        return [hotlens(*words).stdout for words in (
            ["report", "--stdio", "-i", path], ["report", "--stdio", "-s", "srcline", "-i", path],
            ["annotate", "--stdio", "-i", path], ["script", "-F", "ip,sym,insn", "-i", path],
            ["annotate", "--stdio", "-i", bundle])]
    alone = answers(own)
    assert "puts@plt" in alone[2] and ("inner" in alone[0]) != strip
    assert answers(own + others) == alone


def test_one_perf_map_is_found_among_very_many_processes(tmp_path):
    first = 200_000_000 + MANY * (os.getpid() % 1_000_000)
    path = make_recording(tmp_path / "perf.data", "\n".join(
        f"mmap pid={pid} start={BASE} path=//anon\nsample pid={pid} ip={BASE}"
        for pid in range(first, first + MANY)))
    perf_map = Path(f"/tmp/perf-{first + MANY - 1}.map")
    perf_map.write_text(f"{BASE:x} 10 named\n")
    try:
        done = hotlens("script", "-i", path, "-F", "ip,sym", "--symfs", "/", "--jobs", 1)
    finally:
        perf_map.unlink()
    assert [line.split()[1] for line in done.stdout.splitlines()] == [
        *["[unknown]"] * (MANY - 1), "named"]
    assert done.stderr.count("is missing or empty") == 5
    assert f"no names for {MANY - 6} more" in done.stderr


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_perf_map_of_several_pieces(tmp_path, jobs):
    count, tail = 9000, "x" * 500
    lines = [f"{BASE + 16 * i:x} 8 f{i}{tail}" if i % 1000 != 999 else "no numbers"
             for i in range(count)]
    (tmp_path / "tmp").mkdir()
    text = "\r\n".join([f"{BASE:x} {1 << 30:x} around", *lines])
    (tmp_path / "tmp/perf-1.map").write_bytes(text.encode())
    path = make_recording(tmp_path / "perf.data", "\n".join([
        f"mmap start={BASE} size={1 << 30} path=//anon",
        *(f"sample ip={BASE + 16 * i}" for i in range(count)), f"sample ip={BASE + (1 << 29)}"]))
    done = hotlens("script", "-i", path, "-F", "ip,sym", "--symfs", tmp_path, "--jobs", jobs)
    assert [line.split()[1].removesuffix(tail) for line in done.stdout.splitlines()] == [
        *(f"f{i}" if i % 1000 != 999 else "around" for i in range(count)), "around"]
    assert f"{text.index('no numbers'):#x}" in done.stderr and "9 such lines" in done.stderr


@pytest.mark.parametrize("seed", range(3))
def test_repeated_mappings_against_a_model(tmp_path, seed):
    """Few distinct mappings come again and again, in several processes."""
    draw = random.Random(seed)
    mappings = [(draw.randrange(6), draw.randrange(1, 4), f"/nowhere/{i % 4}") for i in range(6)]
    spaces, lines, expected = {1: {}, 2: {}}, [], []
    for _ in range(5000):
        pid = draw.choice([1, 1, 1, 2])
        if draw.random() < 0.01:
            lines.append("fork pid=2 ppid=1")
            spaces[2] = dict(spaces[1])
        first, count, name = draw.choice(mappings[:draw.choice([2, 2, 6])])
        lines.append(f"mmap pid={pid} start={BASE + 4096 * first} size={4096 * count} path={name}")
        spaces[pid].update(dict.fromkeys(range(first, first + count), name))
        page = draw.randrange(9)
        lines.append(f"sample pid={pid} ip={BASE + 4096 * page}")
        expected.append(f"({spaces[pid].get(page, '[unknown]')})")
    path = make_recording(tmp_path / "perf.data", "\n".join(lines))
    assert [line.split()[-1] for line in samples(path, "--jobs", 3)] == expected
