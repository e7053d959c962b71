"""Arm SPE: against real perf, against what the encoder wrote, and with damage."""
import json
import random
import re
import struct
from collections import Counter

import pytest

from harness import CORPUS, DATA, HOTLENS, corpus, hotlens, make_recording, need, newest_perf
from harness import run, shapes, tool

BINARY = next(path for path in sorted((DATA / "arm64/symfs/opt").rglob("*")) if path.is_file())
NEOVERSE_N1, AMPERE_ONE, HIP12, UNKNOWN_CORE = 0x413fd0c1, 0xc00fac40, 0x480fd060, 0x480fd010
FORMS = ["", "version=1", "context=0", "rare=1", "cpus=5 buffer=7000", "pipe=1",
         "per_thread=1 timestamps=0 context=0"]


def make_spe(folder, settings=""):
    """The recording, and the thread, PC and bytes of each of its records."""
    path = folder / "spe.data"
    listed = run(tool("make_spe"), path, BINARY, "list=1", *settings.split()).stdout
    rows = (line.split() for line in listed.splitlines())
    return path, [(int(tid), int(pc, 16), bytes.fromhex(data)) for tid, pc, data in rows]


def words(text):
    return [line.split() for line in text.splitlines()]


def script(path, *options, program=HOTLENS):
    return run(program, "script", "-i", path, *options)


def decoded(path):
    done = script(path, "--itrace=i1i", "-F", "tid,ip")
    return Counter((int(tid), int(ip, 16)) for tid, ip in words(done.stdout)), done.stderr


def written(records):
    return Counter((tid, pc) for tid, pc, _ in records)


def report(path, keys, *options):
    text = hotlens("report", "-i", path, "--stdio", "-n", "-t", ";", "-s", keys, *options).stdout
    table, event = Counter(), None
    for line in text.splitlines():
        if title := re.match(r"# Samples: .* of event '(.*)'", line):
            event = title[1]
        elif ";" in line and not line.startswith("#"):
            _, samples, *names = (cell.strip() for cell in line.split(";"))
            table[(event, *names)] += int(samples)
    return table


@pytest.mark.parametrize("form", FORMS + ["swap=1", "wide=0 context=0", "bytes=1500000 cpus=1",
                                          "wide=0 context=0 timestamps=0"])
def test_every_record_is_a_sample_of_its_thread(tmp_path, form):
    path, records = make_spe(tmp_path, form)
    assert decoded(path) == (written(records), "")
    threads = Counter(("instructions", f"worker{tid - 1000}") for tid, _, _ in records)
    assert report(path, "comm", "--itrace=i") == threads


@pytest.mark.parametrize("form", FORMS)
def test_script_prints_what_perf_prints(tmp_path, form):
    path, _ = make_spe(tmp_path, form)
    fields = "comm,tid,period,event,flags,addr,weight,ip,dso,phys_addr"
    options = ["-F", fields + ("" if "per_thread" in form else ",pid,cpu,time"), "--ns"]
    ours = words(script(path, *options).stdout)
    theirs = words(script(path, *options, program=newest_perf()).stdout)
    if "per_thread" in form:  # perf begins each such buffer with a sample of nothing
        theirs = [line for line in theirs if line[4:7] != ["0", "0", "0"]]
    assert len(ours) > 1000
    assert sorted(ours) == sorted(theirs)
    assert ours == theirs or "per_thread" in form or "pipe" in form


def test_perf_as_installed_reads_the_encoder(tmp_path):
    path, records = make_spe(tmp_path, "version=1")
    text = script(path, "--itrace=i1i", "-F", "tid,ip", program=need("perf")).stdout
    assert Counter((int(tid), int(ip, 16)) for tid, ip in words(text)) == written(records)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("midr", [NEOVERSE_N1, AMPERE_ONE, HIP12, UNKNOWN_CORE])
def test_data_sources_are_those_of_perf(tmp_path, midr, version):
    path, _ = make_spe(tmp_path, f"rare=1 bytes=300000 midr={midr} version={version}")
    options = ["--itrace=fi1i", "-F", "event,data_src"]
    ours, theirs = (words(script(path, *options, program=program).stdout)
                    for program in (HOTLENS, newest_perf()))
    assert len(ours) == len(theirs)
    pairs = [(a, b) for a, b in zip(ours, theirs) if a[0] == "l1d-access:"]
    assert len(pairs) > 1000
    for mine, perfs in pairs:
        if mine != perfs:  # perf has no level for data from another chip
            assert " ".join(mine).replace("Remote Any cache ", "N/A").split()[2:] == perfs[2:]


@pytest.mark.parametrize("form", ["", "version=1", f"rare=2 midr={NEOVERSE_N1}", "rare=2 seed=2"])
def test_dump_prints_the_packets_as_perf_does(tmp_path, form):
    path, _ = make_spe(tmp_path, form)
    assert script(path, "-D").stdout == script(path, "-D", program=newest_perf()).stdout


@pytest.mark.parametrize("letters", ["i7i", "i1il", "i1il1", "i3ibl", "i1ifmtaM"])
def test_letters_and_periods_are_those_of_perf(tmp_path, letters):
    path, _ = make_spe(tmp_path, "rare=1 buffer=9000")
    options = [f"--itrace={letters}", "-F", "tid,period,event,ip,brstack"]
    ours = words(script(path, *options).stdout)
    assert ours and ours == words(script(path, *options, program=newest_perf()).stdout)


def test_a_period_runs_on_across_pieces_with_any_number_of_threads(tmp_path):
    path, records = make_spe(tmp_path, "bytes=2000000 buffer=1200000 cpus=1 rare=1")
    kept = Counter(("instructions", f"worker{tid - 1000}") for tid, _, _ in records[10::11])
    for jobs in ("1", "4"):
        assert report(path, "comm", "--itrace=i11i", "--jobs", jobs) == kept


def test_sums_equal_single_samples(tmp_path):
    path, _ = make_spe(tmp_path, "rare=2 cpus=3")
    lines = words(script(path, "-F", "comm,cpu,event").stdout)
    single = Counter((event[:-1], comm, cpu.strip("[]")) for comm, cpu, event in lines)
    summed = report(path, "comm,cpu")
    assert {key: count for key, count in summed.items() if key[0] != "branch-miss"} == single
    flags = script(path, "--itrace=b", "-F", "flags").stdout
    assert sum(n for key, n in summed.items() if key[0] == "branch-miss") == flags.count("/miss")


def test_shares_of_the_time_span_split_the_samples(tmp_path):
    path, records = make_spe(tmp_path)
    halves = [sum(report(path, "comm", "--itrace=i", "--time", f"50%/{part}").values())
              for part in (1, 2)]
    assert sum(halves) == len(records) and min(halves) > len(records) / 3


def test_record_statistics_leave_out_the_classes(tmp_path):
    path, _ = make_spe(tmp_path, "bytes=1000")
    text = hotlens("report", "-i", path, "--stats", "--no-skip-empty").stdout
    assert re.findall(r"^(\S+) stats:$", text, re.M) == ["arm_spe_0//"]


def test_calls_and_returns_are_not_memory_samples(tmp_path):
    path, _ = make_spe(tmp_path, "rare=2")
    lines = words(script(path, "--itrace=bM", "-F", "time,event,flags", "--ns").stdout)
    assert {"call", "return"} <= {line[-1] for line in lines}
    assert max(Counter(line[0] for line in lines).values()) == 1


def test_simd_key_counts_as_perf_does(tmp_path):
    path, _ = make_spe(tmp_path, "rare=1")

    def kinds(program):
        text = run(program, "report", "-i", path, "--stdio", "-n", "--itrace=i1i", "-s", "simd")
        return sorted(re.findall(r"(\d+) +(\[.\] \w+)", text.stdout))
    assert len(kinds(HOTLENS)) >= 8
    assert kinds(HOTLENS) == kinds(newest_perf())


def test_samples_lie_among_the_records_by_time(tmp_path):
    path, records = make_spe(tmp_path, "cpus=3 buffer=100000 bytes=1500000")
    text = script(path, "--itrace=i1i", "--show-switch-events", "-F", "time,event", "--ns").stdout
    times = [line[0] for line in words(text)]
    assert times == sorted(times) and text.count("instructions") == len(records)
    assert text.count("PERF_RECORD_SWITCH") > 50


@pytest.mark.parametrize("form", ["", "rare=1", "timestamps=0"])
def test_damage_loses_only_the_records_that_it_hits(tmp_path, form):
    path, records = make_spe(tmp_path, form + " cpus=1")
    data = bytearray(path.read_bytes())
    generator = random.Random(1)
    hit = set(generator.sample(range(0, len(records), 3), 25)) | {0}
    at = 0
    for index, (_, _, record) in enumerate(records):
        at = data.index(record, at)
        if index in hit:
            size = generator.randrange(1, len(record) + 1)
            data[at:at + size] = b"\xff" * size
        at += len(record)
    path.write_bytes(data)
    samples, said = decoded(path)
    assert samples == written(record for i, record in enumerate(records) if i not in hit)
    assert f"has {len(hit)} gaps" in said and "damaged" in said
    assert script(path, "--itrace=i1ie").stdout.count("instruction trace error") == len(hit)


def test_a_record_that_lost_its_end_is_not_joined_to_the_next(tmp_path):
    path, records = make_spe(tmp_path)
    record = records[10][2]
    path.write_bytes(path.read_bytes().replace(record, record[:-9] + bytes(9)))
    samples, said = decoded(path)
    assert samples == written(records[:10] + records[11:])
    assert "has 1 gap," in said and "64 of its" in said


def test_a_record_cut_by_a_full_buffer_is_a_loss_and_not_damage(tmp_path):
    path, records = make_spe(tmp_path, "cpus=1")
    last = records[199][2]
    fragment = struct.pack("<IHHQQ", 11, 0, 64, 0, 200 * 64)
    data = path.read_bytes().replace(last, last[:20] + bytes(44))
    path.write_bytes(data.replace(fragment + bytes(8), fragment + struct.pack("<Q", 5)))
    samples, said = decoded(path)
    assert samples == written(records[:199] + records[200:])
    assert "buffer was full" in said and "damaged" not in said


def test_any_damage_is_survived(tmp_path):
    path, _ = make_spe(tmp_path, "rare=2 bytes=3000 buffer=800 context=0")
    clean = path.read_bytes()
    start, size = struct.unpack_from("<QQ", clean, 40)
    generator = random.Random(2)
    for attempt in range(60):
        data = bytearray(clean)
        for _ in range(generator.choice([1, 3, 30])):
            offset = generator.randrange(200 if attempt % 2 else size)
            data[start + offset] = generator.randrange(256)
        path.write_bytes(data)
        command = generator.choice([["script"], ["script", "-D"], ["report", "--stdio"]])
        assert hotlens(*command, "-i", path, status=None).returncode in (0, 1)


@pytest.mark.parametrize("letters, message", [
    ("g", "'g' (call chains) is not available for Arm SPE"),
    ("i100us", "no periods in time"),
    ("i10x", "its unit"),
    ("l2000", "from 1 to 1024"),
    ("k", "'k' is not one of the letters"),
    ("i99999999999999999999i", "too large"),
])
def test_bad_letters_are_refused(tmp_path, letters, message):
    path, _ = make_spe(tmp_path, "bytes=1000")
    done = hotlens("script", "-i", path, f"--itrace={letters}", status=None)
    assert done.returncode in (1, 129) and message in done.stderr


@pytest.mark.parametrize("command", ["report", "annotate", "script"])
def test_itrace_without_a_trace_says_how_to_record_one(command):
    said = hotlens(command, *shapes("arm64"), "--itrace=i1i", status=1).stderr
    assert "holds no hardware trace" in said and "arm_spe" in said


def test_no_itrace_leaves_the_trace_alone(tmp_path):
    path, _ = make_spe(tmp_path, "bytes=1000")
    assert script(path, "--no-itrace").stdout == ""


def test_other_samples_are_shown_beside_a_trace_of_unknown_kind(tmp_path):
    path = make_recording(tmp_path / "data", "record type=70 words=6,0\nsample ip=0x1234\n")
    done = script(path, "-F", "ip")
    assert done.stdout.split() == ["1234"] and "HiSilicon PCIe trace" in done.stderr
    hotlens("script", "-i", path, "--itrace=i", status=1)


@pytest.mark.parametrize("case", ["spe-v1", "spe-v2"])
def test_annotate_gives_the_truth_for_each_class_and_instruction(case):
    folder = corpus(f"synthetic/{case}")
    text = hotlens("annotate", "-i", folder / "perf.data", "--symfs", folder / "symfs", "--stdio",
                   "--show-nr-samples", "--no-source").stdout
    found, event = {}, None
    for line in text.splitlines():
        if heading := re.search(r"Disassembly of .* for (.*) \(\d+ samples", line):
            event = found.setdefault(heading[1], {})
        elif row := re.match(r" *([1-9]\d*) *: +([0-9a-f]+):", line):
            event["0x" + row[2]] = int(row[1])
    truth = json.loads((folder / "truth.json").read_text())["events"]
    del truth["branch-not-taken"]
    assert found == {name: {at: row["samples"] for at, row in counts["instructions"].items()}
                     for name, counts in truth.items()}


def test_corpus_answers():
    corpus("synthetic/spe-v1")
    run(CORPUS.parent / "tools/compare", HOTLENS, "--only", "spe-v",
        "--check", "events,report,script,annotate")
