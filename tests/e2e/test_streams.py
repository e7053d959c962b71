"""Pipes that are still open, headers alone, and compressed records however they are cut."""
import os
import random
import re
import resource
import select
import struct
import subprocess
from pathlib import Path

import pytest

from harness import HOTLENS, SANITIZERS, hotlens, make_recording, need, run
from toy import BASE, CHAINED, USER, address, sample, toy

ROUND = struct.pack("<IHH", 68, 0, 8)
WITH_STACK = "arch value=x86_64\nevent fields=0x13187 regs_user=0x180\n"
EVENTS = f"event fields={CHAINED}\n"


class Follower:
    """A command that reads a pipe which stays open until `close`."""

    def __init__(self, *words):
        self.process = subprocess.Popen(
            [HOTLENS, *map(str, words), "-i", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, bufsize=0, env={**os.environ, **SANITIZERS})
        self.text = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.__exit__(None, None, None)

    def send(self, data):
        self.process.stdin.write(data)

    def wait_for(self, text):
        while text.encode() not in self.text:
            assert select.select([self.process.stdout], [], [], 100)[0], self.text
            more = self.process.stdout.read(65536)
            assert more, self.process.stderr.read()
            self.text += more

    def close(self):
        rest, self.messages = self.process.communicate(timeout=100)
        assert self.process.returncode == 0, self.messages
        return (self.text + rest).decode()


def records_of(stream):
    at = 16
    while at < len(stream):
        size, = struct.unpack_from("<H", stream, at + 6)
        yield stream[at:at + size]
        at += size


def rounds_of(path):
    return [part + ROUND for part in path.read_bytes().split(ROUND)[:-1]]


def test_script_prints_each_round_in_order_with_the_names_of_its_time(tmp_path):
    words = toy(tmp_path, sample("f2", time=2000000) + sample("f1", time=1000000) + "round\n"
                + sample("f3", time=1500000) + "comm name=later time=2500000\n"
                + sample("f4", "f1", time=3000000) + "round\n"
                + f"mmap start={BASE + 0x500} size=0x100 path=/over time=3500000\n"
                + "record type=2 words=0,5 time=3600000\n" + sample("f5", time=4000000) + "round\n"
                + "record type=2 words=0,2 time=4600000\n" + sample("f6", time=5000000) + "round\n",
                "pipe", events=EVENTS)
    first, second, third, fourth = rounds_of(words[1])
    with Follower("script", "--deltatime", *words[2:]) as script:
        script.send(first + second)
        script.wait_for(" f2+")
        assert script.text.index(b" f1+") < script.text.index(b" f3+") < script.text.index(b" f2+")
        script.send(third)
        script.wait_for(" f4+")
        assert b"later" in script.text and b"/over" not in script.text
        script.send(fourth)
        assert script.close() == hotlens("script", "--deltatime", *words).stdout
        assert script.messages.count(b"were lost") == 1 and b" 7 samples" in script.messages


def test_a_perf_map_is_read_again_as_it_grows(tmp_path):
    late = BASE + 0x8000
    words = toy(tmp_path, sample("f1") + "round\n" + sample("f2") + "round\n"
                + f"sample ip={late}\nround\n" + sample("f3") + "round\n", "pipe")
    parts = rounds_of(words[1])
    with Follower("script", *words[2:]) as script:
        script.send(parts[0] + parts[1])
        script.wait_for(" f1+")
        with open(tmp_path / "tmp/perf-1.map", "a") as names:
            names.write(f"{late:x} 10 compiled_later\n")
        script.send(parts[2] + parts[3])
        script.wait_for(" compiled_later+")


def test_a_new_perf_map_is_found_after_very_many_were_missing(tmp_path):
    many = 1100  # above MANY_IMAGES in src/image/internal.h
    first = 1_400_000_000 + 2 * many * (os.getpid() % 300_000)

    def processes(start):
        return "".join(f"mmap pid={pid} start={BASE} path=//anon\nsample pid={pid} ip={BASE}\n"
                       for pid in range(start, start + many)) + "round\nsample ip=1\nround\n"
    parts = rounds_of(make_recording(
        tmp_path / "data", processes(first) + processes(first + many), "pipe"))
    perf_map = Path(f"/tmp/perf-{first + 2 * many - 1}.map")
    with Follower("script", "-F", "pid,ip,sym", "--symfs", "/", "--jobs", 1) as script:
        script.send(parts[0] + parts[1])
        script.wait_for(f"{first + many - 1} ")
        perf_map.write_text(f"{BASE:x} 10 named\n")
        try:
            script.send(parts[2] + parts[3])
            assert script.close().count(" named") == 1
        finally:
            perf_map.unlink()


def test_an_event_may_be_announced_after_the_first_samples(tmp_path):
    words = toy(tmp_path, (sample("f1") + "round\n") * 3 + (sample("f2", event=1) + "round\n") * 3,
                "pipe", events=EVENTS + EVENTS.replace("\n", " config=1\n"))
    stream = words[1].read_bytes()
    records = [record for record in records_of(stream) if record[0] != 80]
    second = records.pop(1)
    half = [i for i, record in enumerate(records) if record == ROUND][2] + 1
    with Follower("script", *words[2:]) as script:
        script.send(stream[:16] + b"".join(records[:half]))
        script.wait_for(" f1+")
        script.send(second + b"".join(records[half:]))
        assert script.close().count(" f2+") == 3


@pytest.mark.threads
@pytest.mark.parametrize("form", [[], ["swap"], ["zstd"]])
@pytest.mark.parametrize("options", ["", "--show-task-events -c toy", "-S f1 --time 10%-90%"])
def test_the_text_does_not_depend_on_how_the_pipe_is_cut(tmp_path, form, options):
    chance = random.Random(1)
    script = "".join(
        f"fork pid={n + 2} ppid=1 time={n * 10**6 + 1}\n"
        + "".join(sample(f"f{chance.randrange(12)}", "f0", pid=chance.choice([1, n + 2]),
                         time=n * 10**6 + chance.randrange(2, 1500000)) for _ in range(5))
        + "round\n" for n in range(20))
    words = toy(tmp_path, script, "pipe", *form, events=EVENTS)
    stream = words[1].read_bytes()
    with Follower("script", *options.split(), *words[2:]) as follower:
        cuts = [0, 3, *sorted(chance.sample(range(4, len(stream)), 6)), len(stream)]
        for start, end in zip(cuts, cuts[1:]):
            follower.send(stream[start:end])
            select.select([], [], [], 0.01)
        assert follower.close() == hotlens("script", *options.split(), *words).stdout != ""


@pytest.mark.parametrize("command", ["evlist", "report --header-only", "script --header-only"])
def test_a_header_is_printed_while_the_pipe_is_open(tmp_path, command):
    words = toy(tmp_path, sample("f1"), "pipe", events="event fields=0x10187 name=ticks\n")
    with Follower(*command.split()) as follower:
        follower.send(words[1].read_bytes())
        follower.wait_for("ticks")
        assert follower.process.wait(timeout=100) == 0


@pytest.mark.parametrize(
    "command", ["evlist", "buildid-list", "report --header-only", "script --header-only"])
def test_a_header_needs_no_temporary_file(tmp_path, command):
    words = toy(tmp_path, sample("f1", count=100), "zstd",
                events="binary path=/ticks build_id=0123\nevent fields=0x10187 name=ticks\n")
    assert "ticks" in hotlens(*command.split(), *words[:2], env={"TMPDIR": "/nowhere"}).stdout


def stacks(count):
    """Samples whose copies are windows on one stack."""
    return "".join(f"sample ip={address('f1')} regs={0x7000 + n % 5 * 8},{address('f1')} stack="
                   + ",".join(map(str, [n, *range(n % 5 + 1, n % 5 + 512)])) + "\n"
                   for n in range(count))


def test_copies_of_stacks_that_repeat_take_little_room(tmp_path):
    data = make_recording(tmp_path / "data", WITH_STACK + stacks(300), "zstd")
    done = hotlens("script", "-i", data, "-F", "tid", preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_FSIZE, (300 * 1500, 300 * 1500)))
    assert len(done.stdout.splitlines()) == 300


@pytest.mark.parametrize("command", [
    "report --stdio", "report --stdio --no-children -g none --caller f2", "report --stdio --jobs 1",
    "script", "script --caller f2", "export --format folded -o -"])
def test_compression_changes_no_unwound_stack(tmp_path, command):
    top = 0x7000
    samples = "".join(
        f"sample ip={address('f1')} regs={top + 16},{top},{address('f1')} stack="
        + ",".join(map(str, [n, 0, top + 32, address(caller), 0, address("f4"), *[0] * 90])) + "\n"
        for n, caller in enumerate(["f2", "f3", "f2"] * 20))
    events = "arch value=x86_64\nevent fields=0x13187 regs_user=0x1c0\n"
    plain, packed = (hotlens(*command.split(), *toy(tmp_path, samples, *form, events=events))
                     for form in ([], ["zstd"]))
    assert (packed.stdout, packed.stderr) == (plain.stdout, plain.stderr)
    assert ("66.67%" if "-g none" in command else "f4") in plain.stdout


def compressed(parts):
    """A zstd frame for each part, in compressed records of up to 100 bytes."""
    frames = [run(need("zstd"), "-c", input=part).stdout for part in parts]
    pieces = [frame[at:at + 100] for frame in frames for at in range(0, len(frame), 100)]
    return b"".join(struct.pack("<IHH", 81, 0, 8 + len(piece)) + piece for piece in pieces)


@pytest.mark.parametrize("split", [0, 20], ids=["between records", "inside a record"])
def test_frames_may_end_anywhere_and_places_are_those_of_the_whole_records(tmp_path, split):
    plain = make_recording(tmp_path / "plain", WITH_STACK + stacks(12), "pipe").read_bytes()
    records = list(records_of(plain))
    head, size = plain[:16] + b"".join(records[:-12]), len(records[-1])
    body = b"".join(records[-12:]) + struct.pack("<IHHQ", 9, 2, 16, 0)
    cuts = [0, 2 * size, 4 * size, 6 * size + split, 8 * size, 10 * size, len(body)]
    data = tmp_path / "data"
    data.write_bytes(head + compressed(body[a:b] for a, b in zip(cuts, cuts[1:])))
    for options in "-F tid,time,uregs --jobs 3", "-D":
        done = hotlens("script", "-i", data, *options.split(), status=1)
        assert f"at offset {12 * size:#x} of the decompressed records" in done.stderr
        assert done.stdout.count(f"[{size:#x}]: event" if options == "-D" else "ABI:2") == 12


def test_a_compressed_pipe_is_read_where_var_tmp_is_read_only(tmp_path):
    if any(path.is_relative_to("/var/tmp") for path in (tmp_path, HOTLENS)):
        pytest.skip("the mount would hide the test's files")
    if run(need("unshare"), "-rm", "true", status=None).returncode:
        pytest.skip("no mount namespace can be made here")
    words = toy(tmp_path, sample("f1"), "pipe", "zstd")
    assert " f1+" in run("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o ro none /var/tmp && "$@"',
                         "sh", HOTLENS, "script", "-i", "-", *words[2:], env={"TMPDIR": ""},
                         input=words[1].read_bytes()).stdout.decode()


@pytest.mark.threads
def test_samples_of_many_buffers_come_out_by_time(tmp_path):
    """Any few neighbours lie in as many chunks."""
    words = toy(tmp_path, "".join(sample("f1", cpu=cpu, time=1 + turn * 40 + cpu)
                                  for cpu in range(40) for turn in range(400)))
    text = hotlens("script", "--ns", "-F", "time", "--jobs", 3, *words).stdout
    assert [int(line.strip(" :").split(".")[1]) for line in text.splitlines()] == [*range(1, 16001)]


def test_script_and_report_give_a_return_address_to_its_call(tmp_path):
    words = toy(tmp_path, f"sample ip={address('f1')} chain={USER},{address('f1')},"
                f"{address('f5', 0)}\n", events=EVENTS)
    assert " f4+0x100 " in hotlens("script", *words).stdout
    assert hotlens("export", "--format", "folded", *words).stdout.startswith("toy;f4;f1 ")


def test_a_malformed_feature_has_its_place_though_the_pipe_went_on(tmp_path):
    words = toy(tmp_path, (sample("f1") + "round\n") * 3, "pipe",
                events="feature id=3 words=999\n" + EVENTS)
    stream = words[1].read_bytes()
    places = [re.findall(r"at offset \w+: the header's", done.stderr.decode()) for done in (
        hotlens("report", "--header", "-i", path, input=stream * (path == "-"), status=1)
        for path in ("-", words[1]))]
    assert places[0] == places[1] != []
