"""Inputs that are no ordinary files, that change while they are read, or that are slow."""
import fcntl
import os
import random
import signal
import struct
import subprocess
import time

import pytest
from caps import capped, is_sanitized, objcopy, samples_in, small_program
from harness import DATA, HOTLENS, hotlens, make_recording, shapes
from recording_support import started, wait_until
from toy import TIMED, sample, toy

KINDS = ["fifo", "device", "folder", "link to itself", "huge"]
HUGE = 1 << 36  # under TSan, there is not always room to map a terabyte


def put(kind, path, start=b""):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    if kind == "fifo":
        os.mkfifo(path)
    elif kind == "folder":
        path.mkdir()
    elif kind == "huge":
        path.write_bytes(start)
        os.truncate(path, HUGE)
    else:
        path.symlink_to("/dev/zero" if kind == "device" else path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("identity", ["", "build_id=12"])
def test_as_binary(tmp_path, kind, identity):
    put(kind, tmp_path / "odd")
    data = samples_in(tmp_path / "odd", tmp_path / "data", identity=identity)
    is_damage = kind == "huge" and identity != ""
    done = capped("report", "-s", "sym,srcline", "-i", data, status=int(is_damage))
    assert "0x0000000000001000" in done.stdout
    assert str(tmp_path / "odd") in done.stderr or kind == "huge" and not identity  # mapped data
    assert capped("annotate", "--stdio", "-i", data, status=None).returncode in (0, 1)


def test_a_binary_with_a_huge_tail_is_read_only_where_needed(tmp_path):
    program = small_program(tmp_path)
    os.truncate(program, HUGE)
    done = capped("report", "-s", "sym,srcline", "-i", samples_in(program, tmp_path / "data"))
    assert "work.s:4" in done.stdout


@pytest.mark.parametrize("kind", KINDS)
def test_as_debug_file(tmp_path, kind):
    program, debug = small_program(tmp_path), tmp_path / "work.debug"
    objcopy("--only-keep-debug", program, debug)
    objcopy("-g", f"--add-gnu-debuglink={debug}", program)
    words = ["report", "-s", "sym,srcline", "-i", samples_in(program, tmp_path / "data")]
    assert "work.s:4" in capped(*words).stdout
    put(kind, debug, debug.read_bytes())
    done = capped(*words)
    assert " work " in done.stdout and "work.s" not in done.stdout
    assert ("the limit of 16 GiB" in done.stderr) == (kind == "huge")


@pytest.mark.parametrize("kind", KINDS)
def test_as_jit_map(tmp_path, kind):
    words = toy(tmp_path, sample("f1"))
    put(kind, tmp_path / "tmp/perf-1.map")
    assert f"{tmp_path}/tmp/perf-1.map: " in capped("report", *words).stderr


@pytest.mark.parametrize("kind", KINDS)
def test_as_jit_dump(tmp_path, kind):
    dump = tmp_path / "jit-1.dump"
    put(kind, dump, struct.pack("<6IQQ", 0x4A695444, 1, 40, 62, 0, 1, 0, 0))
    words = toy(tmp_path, f"mmap start=4096 size=4096 path={dump}\n" + sample("f1"))
    assert " f1" in capped("report", *words, status=int(kind in KINDS[:3])).stdout


@pytest.mark.parametrize("kind", KINDS)
def test_as_source(tmp_path, kind):
    data = samples_in(small_program(tmp_path), tmp_path / "data")
    words = ["annotate", "-v", "--stdio", "--source", "-i", data]
    assert "work: nop; ret" in capped(*words).stdout
    put(kind, tmp_path / "work.s")
    done = capped(*words)
    assert "nop" in done.stdout and f"no source: {tmp_path}/work.s" in done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_as_part_of_a_recording(tmp_path, kind):
    toy(tmp_path, sample("f1"))[1].rename(tmp_path / "data")
    put(kind, tmp_path / "data.0")
    assert f"{tmp_path}/data.0: " in capped("report", "-i", tmp_path, status=1).stderr


def script_during(change, *words):
    """script fills its pipe and waits there, with most of its work undone, while files change."""
    with started(HOTLENS, "script", "--jobs", 1, *words, errors="replace") as process:
        os.read(process.stdout.fileno(), 1)
        change()
        messages = process.communicate(timeout=100)[1]
        return process.returncode, messages


def overwrite(path, content):
    with open(path, "r+b") as file:
        file.write(content(path.stat().st_size))


CHANGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "a byte shorter": lambda path: os.truncate(path, path.stat().st_size - 1),
    "zeros": lambda path: overwrite(path, bytes),
    "ones": lambda path: overwrite(path, lambda size: b"\xff" * size),
    "noise": lambda path: overwrite(path, random.Random(1).randbytes),
    "shifted": lambda path: overwrite(path, lambda size: path.read_bytes()[8:]),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("victim", ["data", "shapes"])
def test_a_file_that_changes_while_it_is_read_is_named(tmp_path, victim, change):
    binary = tmp_path / "shapes"
    binary.write_bytes((DATA / "x86_64/symfs/opt/shapes/shapes").read_bytes())
    data = make_recording(tmp_path / "data", f"mmap start=0 size=0x4000 path={binary}\n" + "".join(
        f"sample ip={ip} count=10\n" for ip in range(0x1000, 0x1800)))
    status, messages = script_during(lambda: CHANGES[change](tmp_path / victim),
                                     "-F", "+srcline", "-i", data)
    assert status == 1, messages
    assert (f"{tmp_path / victim} shrank" in messages or
            f"{tmp_path / victim} was changed while" in messages)


@pytest.mark.parametrize("change", ["zeros", "ones", "noise"])
@pytest.mark.parametrize("command", ["script -D", "report -D", "annotate --stdio --source"])
def test_a_recording_that_is_rewritten_at_any_moment_crashes_nothing(tmp_path, command, change):
    if is_sanitized():
        pytest.skip("a sanitizer takes the signals")
    data, whole = tmp_path / "data", (DATA / "mem-group/perf.data").read_bytes()
    for delay in range(8):
        data.write_bytes(whole + bytes(-len(whole) % 4096))  # no zeros follow it in memory
        with started(HOTLENS, *command.split(), "-i", data, "--symfs", DATA / "mem-group/symfs",
                     errors="replace") as process:
            while process.poll() is None and not is_mapped(data, process):
                pass
            time.sleep(delay ** 2 / 2000)
            CHANGES[change](data)
            messages = process.communicate(timeout=100)[1]
        assert process.returncode == 0 or process.returncode == 1 and str(data) in messages


def is_mapped(path, process):
    with open(f"/proc/{process.pid}/maps") as maps:
        return str(path) in maps.read()


def test_files_that_are_replaced_or_appended_to_are_unharmed(tmp_path):
    program = small_program(tmp_path)
    data = samples_in(program, tmp_path / "data", count=20000, form=["pipe"])

    def change():
        program.unlink()
        program.write_text("another file")
        with open(data, "ab") as file:
            file.write(struct.pack("<IHH", 68, 0, 8))
    assert script_during(change, "-i", data) == (0, "")


def is_full(pipe):
    waiting = struct.unpack("i", fcntl.ioctl(pipe, 0x541B, bytes(4)))[0]  # FIONREAD
    return waiting > fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) // 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_a_signal_ends_a_recorder_whose_reader_has_stalled(perf_events, how):
    with started(HOTLENS, "record", "-e", "cpu-clock:u", "--call-graph", "dwarf,60000", "-o", "-",
                 "sh", "-c", "while kill -0 $PPID; do :; done") as process:
        wait_until(lambda: is_full(process.stdout))
        process.send_signal(how)
        assert process.wait(timeout=60) == 1
        assert "its reader has stopped reading" in process.stderr.read()


def test_pipes_that_do_not_block_are_waited_for():
    words = shapes("arm64")
    (source, feed), (drain, sink) = os.pipe(), os.pipe()
    os.set_blocking(source, False)
    os.set_blocking(sink, False)
    with subprocess.Popen([HOTLENS, "script", *words[2:]], stdin=source, stdout=sink) as process:
        os.close(source)
        os.close(sink)
        time.sleep(0.3)
        with open(feed, "wb") as file:
            file.write(words[1].read_bytes())
        wait_until(lambda: is_full(drain) or process.poll() is not None)
        with open(drain) as file:
            assert file.read() == hotlens("script", *words).stdout
    assert process.returncode == 0


@pytest.mark.parametrize("form", [[], ["pipe"]], ids=str)
def test_a_malformed_section_is_told_with_its_offset(tmp_path, form):
    marker = 0x7fabcdef
    data = make_recording(tmp_path / "data", f"feature id=16 words={marker}\nsample", *form)
    offset = data.read_bytes().index(struct.pack("<I", marker))
    assert f"{data}: at offset {offset:#x}: the header's PMU_MAPPINGS section" in hotlens(
        "report", "--header-only", "-i", data, status=1).stderr


@pytest.mark.parametrize("lines, status, text", [
    (f"event fields={TIMED | 0x10} read_format=8\nsample values=1", 1, "without their ids"),
    (f"event fields={TIMED | 0x10} read_format=36\nsample values=1", 0, "newer than this"),
    (f"event fields={TIMED | 0x800} branch_type={1 << 40}\nsample", 0, "newer than this"),
    ("event\nevent flags=0\nsample", 0, "differ in sample_id_all"),
    ("mmap start=4096 path=/a misc=0x1000\nsample", 0, "--proc-map-timeout")])
def test_layouts_that_the_kernel_allows_are_not_misread_in_silence(tmp_path, lines, status, text):
    data = make_recording(tmp_path / "data", lines)
    assert text in hotlens("report", "-i", data, status=status).stderr


def test_a_count_of_segments_in_the_first_section_header(tmp_path):
    program = small_program(tmp_path)
    content = bytearray(program.read_bytes())
    sections, count = struct.unpack_from("<40xQ8xH", content)
    struct.pack_into("<H", content, 56, 0xffff)
    struct.pack_into("<I", content, sections + 44, count)
    program.write_bytes(content)
    assert " work" in hotlens("report", "-i", samples_in(program, tmp_path / "data")).stdout


def tracepoint_recording(path, printing, name="e", id=7):
    def sized(text):
        return struct.pack("<Q", len(text)) + text

    fields = "".join(f"\tfield:{name};\toffset:{offset};\tsize:{size};\tsigned:0;\n{end}"
                     for name, offset, size, end in [("short common_type", 0, 2, "\n"),
                                                     ("int five", 4, 4, ""), ("int zero", 8, 4, ""),
                                                     ("char word[4]", 12, 4, "\n")])
    section = (b"\x17\x08Dtracing0.6\0\0\x08" + struct.pack("<I", 4096) + b"header_page\0" +
               sized(b"") + b"header_event\0" + sized(b"") + struct.pack("<II2sI", 0, 1, b"s", 1) +
               sized(f"name: {name}\nID: {id}\nformat:\n{fields}print fmt: {printing}\n".encode()) +
               bytes(16))
    words = ",".join(str(word) for word, in struct.iter_unpack("<I", section[:len(section) & ~3]))
    return make_recording(path, f"""feature id=1 words={words}
        event type=2 config={id} fields={TIMED | 0x400} name=s:{name}
        sample raw={struct.pack("<3I8s", id, 5, 0, b"abc").hex()}""")


@pytest.mark.parametrize("printing", [
    '"%d", REC->five / REC->zero', '"%s", __print_hex(REC->word, 999999999)',
    '"%d", ' + "(" * 200000 + "1" + ")" * 200000, '"%999999999d", REC->five'],
    ids=["division", "overrun", "nesting", "width"])
def test_formats_that_crash_libtraceevent_are_blamed(tmp_path, printing):
    sound = hotlens("script", "-i", tracepoint_recording(tmp_path / "data", '"%d!", REC->five'))
    if "libtraceevent" in sound.stderr or is_sanitized():
        pytest.skip("built without libtraceevent, or with a sanitizer that takes the signals")
    assert "s:e: 5!" in sound.stdout
    done = capped("script", "-i", tracepoint_recording(tmp_path / "data", printing), status=None)
    # A newer library may survive.
    assert done.returncode == 0 or (
        done.returncode == 1 and f"{tmp_path}/data: libtraceevent crashed" in done.stderr)
