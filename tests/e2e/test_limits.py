"""Each limit of docs/limits.md: what is within it works, and what is past it is refused at once."""
import lzma
import os
import struct
import subprocess
import zlib

import pytest
from caps import (BASE, MEGABYTE, capped, is_sanitized, objcopy, samples_in, set_caps,
                  small_program)
from harness import DATA, HOTLENS, hotlens, make_recording, need, run, shapes, tool
from recording_support import need_namespaces
from toy import CHAINED, USER, sample, toy

PIPE_HEADER = b"PERFILE2" + struct.pack("<Q", 16)


def record(kind, body=b""):
    return struct.pack("<IHH", kind, 0, 8 + len(body)) + body


def event(number):
    return record(64, struct.pack("<IIQQQ32xQ", 1, 64, 0, 1, 0x10001, number))


def test_events(tmp_path):
    data = tmp_path / "data"
    data.write_bytes(PIPE_HEADER + b"".join(map(event, range(1, 65536))))
    assert len(capped("evlist", "-i", data).stdout.splitlines()) == 65535
    data.write_bytes(data.read_bytes() + event(65536))
    assert f"{data}: more events than the limit of 65535" in capped(
        "evlist", "-i", data, status=1).stderr


def test_the_deepest_stack_that_a_record_holds_is_kept_whole(tmp_path):
    depth = 8180
    chain = ",".join(map(str, [USER, *range(1, depth + 1)]))
    data = make_recording(tmp_path / "data", f"event fields={CHAINED}\nsample ip=1 chain={chain}")
    whole = ["-i", data]
    assert len(capped("script", "-F", "ip", *whole).stdout.split()) == depth
    folded = capped("report", "--no-children", "-g", "folded,0", "-s", "comm", *whole)
    assert folded.stdout.count(";") == depth - 1
    cut = capped("script", "-F", "ip", "-i", data, "--max-stack", 127)
    assert len(cut.stdout.split()) == 127


def test_decompressed_records(tmp_path):
    rounds = subprocess.run([need("zstd"), "-c"], input=record(68) * (10 * MEGABYTE),
                            capture_output=True, check=True).stdout
    data = tmp_path / "data"
    data.write_bytes(PIPE_HEADER + event(1) + record(81, rounds) * 1000)
    assert "the limit of 4000 times their size" in capped(
        "report", "-i", data, status=1, env={"TMPDIR": str(tmp_path)}).stderr


def test_a_section_that_claims_too_much(tmp_path):
    program = small_program(tmp_path)
    (tmp_path / "claim").write_bytes(b"ZLIB" + struct.pack(">Q", 1 << 40) + zlib.compress(b"x"))
    objcopy("-R", ".debug_line", program)
    objcopy("--add-section", f".zdebug_line={tmp_path / 'claim'}", program)
    done = capped("report", "-s", "sym,srcline", "-i", samples_in(program, tmp_path / "data"),
                  status=1)
    assert " work " in done.stdout
    assert f"{program}: at offset 0x" in done.stderr and "limit of 1032 times" in done.stderr


def test_a_compressed_binary_that_grows_too_much(tmp_path):
    program = small_program(tmp_path)
    program.write_bytes(lzma.compress(program.read_bytes() + bytes(20 * MEGABYTE), preset=1))
    data = samples_in(program, tmp_path / "data", identity="build_id=12")
    assert "limit of 1032 times" in capped("report", "-i", data, status=1).stderr
    os.truncate(program, 1 << 36)
    assert "or of 2048 MiB" in capped("report", "-i", data, status=1).stderr


def test_function_size(tmp_path):
    program = small_program(tmp_path, body=f".skip {16 * MEGABYTE + 4}")
    data = samples_in(program, tmp_path / "data")
    assert " work" in capped("report", "-i", data).stdout
    assert "a function must have 1 to 16777216" in capped(
        "annotate", "--stdio", "-i", data, "work", status=1).stderr


def with_dwarf(folder, abbreviations, entries, more=""):
    """Abbreviation 1 is the unit's. The unit starts at the label `unit`."""
    return small_program(folder, "-g0", more=f"""
        .section .debug_abbrev\n.byte 1, 0x11, 1, 0x11, 1, 0x12, 0x0b, 0, 0, {abbreviations}, 0
        .section .debug_info
        unit: .long 2f - 1f\n1: .short 4\n.long 0\n.byte 8, 1\n.quad work\n.byte 2
        {entries}\n.byte 0\n2:\n{more}""")


MANY_RANGES = ".section .debug_ranges\n.rept 40000\n.quad 0, 1\n.endr\n.quad 0, 0"


def chained_sample(program):
    return make_recording(program.with_name("data"), f"""event fields={CHAINED}
        mmap start={BASE} size=0x2000 path={program} inode={program.stat().st_ino} time=0
        sample ip={BASE + 0x1000} chain={USER},{BASE + 0x1000}""")


def ask(program, question, status=0):
    return run(tool("debug_query"), program, 1, input=question, status=status,
               preexec_fn=lambda: set_caps(400))


def test_one_range_list_shared_by_many_entries(tmp_path):
    """Sound in form, but its 40,000 entries times 40,000 ranges would take 38 GB."""
    program = with_dwarf(tmp_path, "2, 0x2e, 0, 0x55, 0x17, 0, 0",
                         ".rept 40000\n.byte 2\n.long 0\n.endr", MANY_RANGES)
    done = capped("report", "-s", "sym,srcline", "--inline", "-g", "-i", chained_sample(program),
                  status=1, megabytes=400)
    assert " work" in done.stdout and "more address ranges than the limit" in done.stderr


def test_many_variables_in_a_function_of_many_ranges(tmp_path):
    program = with_dwarf(tmp_path, "2, 0x2e, 1, 0x55, 0x17, 0, 0,  3, 0x34, 0, 2, 0x18, 0, 0",
                         ".byte 2\n.long 0\n.rept 40000\n.byte 3, 1, 0x50\n.endr\n.byte 0",
                         MANY_RANGES)
    assert "more places of variables" in ask(program, f"object {BASE + 0x1000} 0 0", 1).stderr


@pytest.mark.parametrize("depth, is_named", [(250, True), (60000, False)])
def test_types_inside_types(tmp_path, depth, is_named):
    """The members of the outermost make each type known before the next, so none is read deeply."""
    entries = "t0: .byte 2, 1\n" + "".join(
        f"t{n + 1}: .byte 3, 1, 4, 0\n.long t{n} - unit\n.byte 0\n" for n in range(depth))
    entries += "all: .byte 3, 2\n" + "".join(
        f".byte 4, {int(n < depth)}\n.long t{n} - unit\n" for n in range(depth + 1))
    entries += '.byte 0, 5\n.asciz "deep"\n.long all - unit\n.byte 9, 3\n.quad work'
    program = with_dwarf(tmp_path, """2, 0x24, 0, 0x0b, 0x0b, 0, 0,  3, 0x13, 1, 0x0b, 0x0b, 0, 0
        .byte 4, 0x0d, 0, 0x38, 0x0b, 0x49, 0x13, 0, 0
        .byte 5, 0x34, 0, 3, 8, 0x49, 0x13, 2, 0x18, 0, 0""", entries)
    assert ask(program, f"data {BASE + 0x1000}").stdout.startswith("deep") == is_named


@pytest.mark.parametrize("words", [
    ["report", "--inline", "-g"], ["script", "--inline"], ["annotate", "--stdio2", "--explain"],
    ["annotate", "--json"], ["export", "--format", "svg"], ["export", "--format", "firefox"]],
    ids=" ".join)
@pytest.mark.parametrize("depth", [1024, 100000])
def test_inlined_calls_inside_each_other(tmp_path, words, depth):
    program = with_dwarf(
        tmp_path, "2, 0x2e, 1, 0x11, 1, 0x12, 0x0b, 0, 0\n"
        ".byte 3, 0x1d, 1, 0x11, 1, 0x12, 0x0b, 3, 8, 0, 0",
        f'.byte 2\n.quad work\n.byte 2\n.rept {depth}\n.byte 3\n.quad work\n.byte 2\n'
        f'.asciz "inner"\n.endr\n.skip {depth + 1}')
    done = capped(*words, "-i", chained_sample(program), status=int(depth > 1024))
    assert "inner" in done.stdout and ("the limit of 1024" in done.stderr) == (depth > 1024)


def test_a_name_that_demangles_without_end_is_shown_as_it_is(tmp_path):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z1fI1AIiiE" + "".join(f"S0_IS{n}_S{n}_E" for n in digits[1:]) + "Evv"
    program = small_program(tmp_path)
    objcopy("--redefine-sym", f"work={name}", program)
    assert name in capped("script", "-i", samples_in(program, tmp_path / "data")).stdout


@pytest.mark.parametrize("words, limit", [
    (["report", "--jobs", "1025"], "1024"), (["report", "--max-stack", 2**32], "4294967295"),
    (["report", "--itrace=g1025"], "1024")])
def test_numbers_in_options(words, limit):
    done = hotlens(*words, *shapes("arm64"), status=None)
    assert done.returncode in (1, 129) and limit in done.stderr


def test_text_files(tmp_path):
    huge = tmp_path / "huge"
    huge.touch()
    os.truncate(huge, 1 << 36)
    kernel = make_recording(tmp_path / "data", """
        mmap mode=1 pid=-1 start=0xffffffff81000000 size=0x1000 path=[kernel.kallsyms]_text
        sample mode=1 ip=0xffffffff81000010""")
    for words, env, limit in [(["--kallsyms", huge], {}, 1 << 30),
                              (["-S", f"file://{huge}"], {}, 64 * MEGABYTE),
                              ([], {"PERF_CONFIG": str(huge)}, MEGABYTE)]:
        done = capped("report", "-i", kernel, *words, env=env, status=None)
        assert f"{huge}: larger than the limit of {limit} bytes" in done.stderr


@pytest.mark.parametrize("words", [
    ["report", "--stdio", "-s", "sym,srcline", *shapes("arm64")], ["script", *shapes("arm64")],
    ["annotate", "--stdio", *shapes("arm64")], ["export", "--format", "svg", *shapes("arm64")],
    ["report", "--mem-mode", "-i", DATA / "mem-group/perf.data"]], ids=lambda words: words[0])
@pytest.mark.slow
def test_any_lack_of_memory_gives_status_1_or_the_right_answer(words):
    if is_sanitized():
        pytest.skip("a sanitizer cannot run under a cap on memory")
    whole, statuses = capped(*words).stdout, set()
    # Under a lower cap, the dynamic loader fails before the program runs.
    least = next(tenths / 10 for tenths in range(4, 100)
                 if capped(*words, megabytes=tenths / 10, status=None).returncode != 127)
    for step in range(30):
        done = capped(*words, megabytes=least * 1.2 ** step, status=None)
        statuses.add(done.returncode)
        if done.returncode == 1:
            assert "out of memory" in done.stderr or "cannot load" in done.stderr, done.stderr
        else:
            assert (done.returncode, done.stdout) == (0, whole), (step, done.stderr)
    assert statuses == {0, 1}


@pytest.mark.parametrize("words", [
    ["report"], ["report", "-D"], ["report", "--header-only"], ["report", "--stats"], ["script"],
    ["annotate"], ["mem", "report"], ["c2c", "report"], ["evlist"], ["buildid-list"],
    ["report", "--json"], ["export", "--format", "folded"]], ids=" ".join)
def test_output_to_a_full_disk(words):
    symfs = ["--symfs", DATA / "mem-group/symfs"] * (words == ["annotate"])
    with open("/dev/full", "w") as full:
        done = subprocess.run([HOTLENS, *words, *symfs, "-i", DATA / "mem-group/perf.data"],
                              stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "standard output: No space left" in done.stderr


@pytest.mark.parametrize("words", [["export", "--format", "svg"], ["html"], ["bundle"]],
                         ids=" ".join)
def test_a_file_that_does_not_fit_its_disk_is_not_left_behind(tmp_path, words):
    need_namespaces()
    done = run("unshare", "-m", "sh", "-c",
               'mount -t tmpfs -o size=4k none "$0" && "$@" -o "$0/out"; s=$?; ls -A "$0"; exit $s',
               tmp_path, HOTLENS, *words, *shapes("arm64"), status=1)
    assert "No space left" in done.stderr and not done.stdout


@pytest.mark.parametrize("form, what", [("pipe", "copy of the input"), ("zstd", "decompressed")])
def test_temporary_files_on_a_full_disk(tmp_path, form, what):
    need_namespaces()
    data = toy(tmp_path, sample("f1", count=5000), form)[1]
    (tmp_path / "small").mkdir()
    # TSan fills the folder by itself, so each case may need only the file that it is about.
    command = 'cat "$1" | "$0" report' if form == "pipe" else '"$0" report -i "$1"'
    done = run("unshare", "-m", "sh", "-c",
               f'mount -t tmpfs -o size=64k none "$TMPDIR" && {command}', HOTLENS, data,
               env={"TMPDIR": str(tmp_path / "small")}, status=1)
    assert what in done.stderr and "No space left" in done.stderr and not done.stdout
