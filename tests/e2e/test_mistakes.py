"""Files as users bring them by mistake: of another format, partly copied, joined, or too large."""
import bz2
import gzip
import lzma
import os
import resource
import shutil
import struct

import pytest
from caps import MEGABYTE, is_sanitized, objcopy, samples_in, small_program
from harness import DATA, hotlens, need, run, shapes

RECORDING = DATA / "arm64/flat.data"
ZEROS = "it has zeros, as a file does that was only partly copied"


@pytest.mark.parametrize("pack, tool", [(gzip.compress, "zcat"), (lzma.compress, "xzcat"),
                                        (bz2.compress, "bzcat")])
def test_a_compressed_recording_gets_advice_that_works(tmp_path, pack, tool):
    packed = tmp_path / "packed"
    packed.write_bytes(pack(RECORDING.read_bytes()))
    assert f"pipe it in with '{tool}'" in hotlens("report", "-i", packed, status=1).stderr
    piped = hotlens("evlist", input=run(need(tool), input=packed.read_bytes()).stdout)
    assert piped.stdout.decode() == hotlens("evlist", "-i", RECORDING).stdout


def test_a_file_of_another_format_is_called_by_its_name(tmp_path):
    (tmp_path / "folder").mkdir()
    shutil.copy(RECORDING, tmp_path / "folder/perf.data")
    (tmp_path / "text").write_text(hotlens("script", *shapes("arm64")).stdout)
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "blank").write_bytes(bytes(5000))
    for path, advice in [
            (shutil.make_archive(tmp_path / "a", "tar", tmp_path / "folder"), "a tar file"),
            (shutil.make_archive(tmp_path / "a", "zip", tmp_path / "folder"), "a zip file"),
            (small_program(tmp_path), "annotate --binary"), ("text", "It is text"),
            ("pointer", "git lfs pull"), ("blank", "only partly copied"),
            ("folder", "did you mean folder/perf.data?")]:
        assert advice in hotlens("report", "-i", path, cwd=tmp_path, status=1).stderr


def copy_partly(source, target, size):
    whole = source.read_bytes()
    target.write_bytes(whole[:size].ljust(len(whole), b"\0"))
    return target


def test_a_recording_that_ends_in_zeros_says_where(tmp_path):
    start, size = struct.unpack_from("<QQ", RECORDING.read_bytes(), 40)
    for kept, errors in (start + size // 2, 2), (start + size, 1):
        done = hotlens("report", "-i", copy_partly(RECORDING, tmp_path / "copy", kept), status=1)
        lines = [line for line in done.stderr.splitlines() if "error:" in line]
        assert len(lines) == errors and all(ZEROS in line for line in lines)
        assert f"at offset {start + size:#x}:" in done.stderr and "% " in done.stdout


def test_a_binary_that_ends_in_zeros_says_so(tmp_path):
    copy = copy_partly(small_program(tmp_path), tmp_path / "copy", 0x1002)
    message = hotlens("report", "-i", samples_in(copy, tmp_path / "data"), status=1).stderr
    assert ZEROS in message and "at offset 0x0:" not in message


def test_recordings_joined_by_cat_are_not_taken_for_one(tmp_path):
    (tmp_path / "joined").write_bytes(RECORDING.read_bytes() * 2)
    message = hotlens("evlist", "-i", tmp_path / "joined").stderr
    assert f"another recording at offset {RECORDING.stat().st_size:#x}" in message
    assert not hotlens("evlist", "-i", RECORDING).stderr


@pytest.mark.parametrize("option", ["--source", "--lines", "--explain"])
def test_a_missing_source_is_noted(tmp_path, option):
    words = ["annotate", option, "-i", samples_in(small_program(tmp_path), tmp_path / "data")]
    assert "are missing" not in hotlens(*words).stderr
    (tmp_path / "work.s").unlink()
    assert "some source files are missing" in hotlens(*words).stderr


@pytest.mark.parametrize("large", ["data", "work", "work.debug", "work.s"])
def test_a_file_beyond_ulimit_v_is_an_error_and_not_a_missing_one(tmp_path, large):
    if is_sanitized():
        pytest.skip("a sanitizer cannot run under a cap on memory")
    program, cap = small_program(tmp_path), 1000 * MEGABYTE
    objcopy("--only-keep-debug", program, tmp_path / "work.debug")
    objcopy("--strip-all", f"--add-gnu-debuglink={tmp_path}/work.debug", program)
    words = ["script", "--jobs", 1, "-F", "ip,sym,srccode", "--symfs", "/", "-i",
             samples_in(program, tmp_path / "data")]
    capped = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))}
    assert "nop; ret" in hotlens(*words, **capped).stdout
    os.truncate(tmp_path / large, 2 * cap)
    assert "out of memory; 'ulimit -v' is set" in hotlens(*words, **capped, status=1).stderr
