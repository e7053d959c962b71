"""Every form of recording, tasks and mappings over time, and bad input."""
import os
import random
import resource
import struct
import subprocess
from collections import Counter

import pytest
from harness import (
    CORPUS, DATA, HOTLENS, corpus, hotlens, make_recording, newest_perf, record, run, shapes,
    timed_shapes)
from toy import BASE, CHAINED, TIMED, USER, address, cells, counts, sample, toy

FORMS = [[], ["pipe"], ["swap"], ["zstd"], ["old-zstd"], ["pipe", "swap", "zstd"]]
KERNEL = 2**64 - 128
DEFERRED = 2**64 - 640


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_forms_read_alike_from_a_file_and_from_standard_input(tmp_path, form):
    words = toy(tmp_path, sample("f1", count=3000) + "round\n" + sample("f2", count=5), *form)
    assert counts(*words, keys="sym") == {"f1": 3000, "f2": 5}
    piped = hotlens("report", "-t", "|", "-F", "sample,sym", "--symfs", tmp_path,
                    input=words[1].read_bytes())
    assert cells(piped.stdout.decode()) == [["3000", "f1"], ["5", "f2"]]


@pytest.mark.parametrize("form", FORMS[:5], ids=str)
def test_real_perf_reads_what_the_writer_writes(tmp_path, form):
    words = toy(tmp_path, sample("f1", count=3000, period=7), *form)
    text = run(newest_perf(), "report", "--stdio", "-t", "|", "-F", "sample,period,comm", *words)
    assert cells(text.stdout) == [["3000", "21000", "toy"]]


@pytest.mark.parametrize("options", [["-z"], ["--threads"], ["--threads", "-z"]], ids=str)
@pytest.mark.slow
def test_what_perf_compresses_or_splits_has_perfs_counts(tmp_path, options):
    path = record(tmp_path / "perf.data", *timed_shapes(tmp_path), options=options,
                  event="cpu-clock:u")
    theirs = run("perf", "report", "--stdio", "-t", "|", "-F", "sample,dso", "-i", path).stdout
    assert counts("-i", path, keys="dso") == {dso: int(n) for n, dso in cells(theirs)} != {}


def test_mappings_and_names_are_those_of_each_samples_time_in_any_file_order(tmp_path):
    lines = ["comm time=10 pid=1 name=shell", "mmap time=11 pid=1 start=0x1000 size=0x3000 path=/a",
             "sample time=20 pid=1 ip=0x2000", "fork time=30 pid=2 ppid=1",
             "fork time=31 pid=1 tid=3 ppid=1", "mmap time=40 pid=1 start=0x2000 path=/b",
             "sample time=50 pid=1 tid=3 ip=0x2000", "sample time=51 pid=1 ip=0x3000",
             "sample time=52 pid=2 ip=0x2000", "comm time=60 pid=2 name=child misc=0x2000",
             "mmap time=61 pid=2 start=0x2000 path=/c", "sample time=70 pid=2 ip=0x2000",
             "exit time=80 pid=2", "fork time=90 pid=2 ppid=1", "sample time=91 pid=2 ip=0x2000",
             "sample time=92 pid=9 ip=0x2000", "sample time=93 pid=1 tid=8 ip=0x2000"]
    for seed in range(5):
        random.Random(seed).shuffle(lines)
        path = make_recording(tmp_path / "perf.data", "\n".join(lines))
        assert counts("-i", path, keys="comm,dso") == {
            "shell a": 3, "shell b": 2, "child c": 1, ":9 [unknown]": 1, ":8 b": 1}


def test_without_times_the_order_of_the_file_decides(tmp_path):
    path = make_recording(tmp_path / "perf.data", """event flags=0
        mmap start=0x1000 path=/a\nsample ip=0x1000 time=9\nmmap start=0x1000 path=/b
        sample ip=0x1000 time=1 count=2""")
    assert counts("-i", path, keys="dso") == {"a": 1, "b": 2}


def test_kernel_code_comes_and_goes(tmp_path):
    start = 0xffffffffc0000000
    hit = f"sample mode=1 ip={start + 4}\n"
    path = make_recording(tmp_path / "perf.data", f"""ksymbol start={start} name=bpf_a
        {hit}ksymbol start={start} name=bpf_a flags=1
        ksymbol start={start} name=bpf_b\n{hit * 2}""")
    assert counts("-i", path, keys="sym") == {"[k] bpf_a": 1, "[k] bpf_b": 2}


@pytest.mark.parametrize("reorder", [list.copy, list.reverse, random.Random(2).shuffle],
                         ids=["in order", "overwritten", "shuffled"])
@pytest.mark.parametrize("jobs", [1, 5])
def test_leader_sampling_gives_each_event_the_change_of_its_counter(tmp_path, jobs, reorder):
    generator, totals, expected, lines = random.Random(1), [0, 0], Counter(), []
    for _ in range(5000):
        name, changes = generator.choice(["f1", "f2"]), [generator.randrange(3) for _ in totals]
        totals = [total + change for total, change in zip(totals, changes)]
        expected.update({(name, event): change for event, change in enumerate(changes)})
        lines.append(sample(name, values=f"{totals[0]},{totals[1]}", time=10**9 + len(lines)))
    reorder(lines)
    member = f"event fields={TIMED | 0x10} read_format=12"
    words = toy(tmp_path, "".join(lines), events=f"{member} members=2\n{member} name=other\n")
    text = hotlens("report", "-t", "|", "-F", "period,sym", "--jobs", jobs, *words).stdout
    assert {(name, event): int(period) for periods, name in cells(text)
            for event, period in enumerate(periods.split())} == expected


def test_a_deferred_user_chain_is_joined_to_its_samples(tmp_path):
    kernel = f"sample mode=1 ip=5 chain={KERNEL},5,{DEFERRED},77 count=2\n"
    deferred = f"record type=22 words=77,2,{address('f1')},{address('f2')}\n"
    words = toy(tmp_path, kernel + deferred, events=f"event fields={CHAINED}\n")
    text = hotlens("report", "-g", "folded,count", "-s", "comm", *words).stdout
    assert "2 f2;f1;0x5\n" in text


def test_a_cut_file_gives_every_whole_record_and_says_where_it_ends(tmp_path):
    whole = (DATA / "arm64/flat.data").read_bytes()
    (tmp_path / "cut").write_bytes(whole[:30000])
    at, expected = struct.unpack_from("<Q", whole, 40)[0], 0
    while at + (size := struct.unpack_from("<H", whole, at + 6)[0]) <= 30000:
        at, expected = at + size, expected + (whole[at] == 9)
    assert counts("-i", tmp_path / "cut", keys="comm").total() == expected > 500
    assert "cut is truncated: it ends at offset 0x7530" in hotlens(
        "report", "-i", tmp_path / "cut").stderr


def test_the_file_of_a_killed_recorder_is_read(tmp_path):
    command = " ".join(map(str, timed_shapes(tmp_path, milliseconds=200)))
    record(tmp_path / "probe.data", "true")
    path = tmp_path / "perf.data"
    run("perf", "record", "-q", "-e", "cpu-clock:u", "-m", "4", "-o", path, "sh", "-c",
        f"{command}; kill -9 $PPID", status=-9)
    assert counts("-i", path, keys="sym")["nested_loop"] > 10
    assert "is unfinished" in hotlens("report", "-i", path).stderr


def test_a_newer_perfs_attributes_and_records_are_skipped_and_counted(tmp_path):
    words = toy(tmp_path, "record type=40 words=1\nrecord type=99\n" + sample("f1"), "zstd",
                events="event size=200\n")
    assert counts(*words, keys="sym") == {"f1": 1}
    assert "skipped 2 records" in hotlens("report", *words).stderr


@pytest.mark.parametrize("command", ["report", "script"])
def test_lost_and_stray_samples_are_told(tmp_path, command):
    words = toy(tmp_path, "record type=2 words=100,3\n" + sample("f1") + sample("f2", event=7),
                events="event\nevent name=other\n")
    messages = hotlens(command, *words).stderr
    assert "3 samples or other records (60.0%) were lost" in messages
    assert "1 samples belong to no event" in messages


def test_damage_everywhere_does_not_flood_the_terminal(tmp_path):
    words = toy(tmp_path, "record type=2\n" * 500 + sample("f1"), events="event flags=0\n")
    lines = hotlens("report", *words, status=1).stderr.splitlines()
    assert len(lines) == 21 and "480 more errors" in lines[-1]
    assert hotlens("report", "-v", *words, status=1).stderr.count("too short") == 500


def test_damage_gives_its_place_what_came_before_and_status_1(tmp_path):
    words = toy(tmp_path, sample("f1", count=10) + sample("f2"))
    data = bytearray(words[1].read_bytes())
    offset = sum(struct.unpack_from("<QQ", data, 40)) - 56
    for size, cause in (0, "impossible type or size"), (64, "runs past"), (16, "too short"):
        struct.pack_into("<H", data, offset + 6, size)
        words[1].write_bytes(data)
        done = hotlens("report", "-n", *words, status=1)
        assert f"perf.data: at offset {offset:#x}" in done.stderr and cause in done.stderr
        assert " f1" in done.stdout and " f2" not in done.stdout


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"), (b"\x7fELF" * 40, "not a perf recording"), (b"PERFILE2h", "ends inside"),
    (b"PERFILE2" + struct.pack("<Q", 16), "describes no event"),
    (b"PERFILE2" + struct.pack("<12Q", 104, 144, 2**60, 144, *[0] * 8), "past the end")])
def test_what_is_no_recording_is_refused(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    message = hotlens("report", "-i", tmp_path / "bad", status=1).stderr
    assert cause in message and str(tmp_path / "bad") in message


def test_devices_folders_and_endless_input_are_refused(tmp_path):
    assert "not a regular file" in hotlens("report", "-i", "/dev/zero", status=1).stderr
    assert "not a recording" in hotlens("report", "-i", tmp_path, status=1).stderr
    assert "no perf.data here" in hotlens("report", cwd=tmp_path, status=1).stderr
    with open("/dev/zero") as endless:
        assert "PERFILE2" in hotlens("report", "-i", "-", stdin=endless, status=1).stderr


def test_a_full_disk_is_an_error_and_a_closed_pipe_is_not(tmp_path):
    command = [HOTLENS, "report", *shapes("arm64")]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr
    words = toy(tmp_path, sample("f1", count=5000), "zstd")
    done = hotlens("report", *words, status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert "decompressed records" in done.stderr
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([HOTLENS, "report", *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_names_cannot_drive_the_terminal_or_split_a_row(tmp_path):
    words = toy(tmp_path, f"comm name=%1b[2J%0a|%ff\nsample ip={BASE} chain={USER}\n")
    assert counts(*words, keys="comm") == {r"\x1b[2J\x0a.\xff": 1}


def test_every_recording_of_the_corpus_opens(tmp_path):
    corpus("public")
    for path in sorted(CORPUS.glob("public/*.data")):
        text = hotlens("report", "-f", "--stats", "--no-itrace", "-i", path).stdout
        assert "TOTAL events" in text, path
        hotlens("report", "-f", "--no-itrace", "--symfs", tmp_path, "-i", path)
