"""The command lines that other programs give perf, and what they expect of its files."""
import json
import re
import struct

import pytest
from harness import hotlens, make_recording, need, newest_perf, run, shapes
from recording_support import perf_events, record, started  # noqa: F401

pytestmark = pytest.mark.usefixtures("perf_events")
BUSY = ["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"]


@pytest.mark.parametrize("odd, plain", [
    (["-F 99"], ["-F", "99"]), (["-F=99"], ["-F99"]), (["-e task-clock"], ["-etask-clock"]),
    (["--aio", "--threads=cpu", "--affinity", "node", "--mmap-flush=1M", "--aio=2"], []),
], ids=str)
def test_odd_words_give_the_same_events(odd, plain):
    first, second = (record("--dry-run", "-v", *words, "true").stderr for words in (odd, plain))
    assert first == second and "sample_freq" in first


def test_a_level_of_compression_may_follow_an_equals_sign():
    record("-N", "-z=3", "true")
    assert "level = 3" in hotlens("report", "--header-only", "-i", "data").stdout


def test_a_separator_keeps_its_space_or_equals_sign():
    for separator in " ", "=", "= ":
        text = hotlens("stat", f"-x{separator}", "-e", "duration_time", "true").stderr
        assert f"ns{separator}duration_time{separator}" in text


def test_a_process_wins_over_all_cpus():
    with started("sh", "-c", "while :; do :; done") as process:
        assert "-a is dropped" in record("-N", "-a", "-p", process.pid, "sleep", "0.2").stderr
    assert set(hotlens("script", "-F", "pid", "-i", "data").stdout.split()) == {str(process.pid)}


@pytest.mark.parametrize("command, more", [
    ("report --stdio", "--objdump x --addr2line=y --unwind-style libdw --addr2line-style llvm"),
    ("annotate --stdio nested_loop", "--objdump=x"), ("script", "--addr2line y"),
])
def test_the_choice_of_perfs_helpers_changes_nothing(command, more):
    words = [*command.split(), *shapes("arm64")]
    assert hotlens(*words, *more.split()).stdout == hotlens(*words).stdout != ""


def test_features_are_listed_as_hotspot_reads_them():
    text = hotlens("version", "--build-options").stdout
    assert text.startswith(hotlens("--version").stdout)
    assert "zstd: [ on  ]" in text and "aio: [ on  ]" in text


def test_the_list_in_json_has_the_events_of_the_plain_one():
    hotlens("list", "-j", "-o", "list.json", "sw")
    names = [entry["EventName"] for entry in json.load(open("list.json"))]
    assert names == hotlens("list", "--raw-dump", "sw").stdout.split() and "cpu-clock" in names


def test_a_missing_address_is_said_in_the_words_that_perf2bolt_forgives():
    done = hotlens("script", "-F", "pid,event,addr,ip", *shapes("arm64"), status=1)
    assert re.search("Samples for '.*' event do not have ADDR attribute set. "
                     "Cannot print 'addr' field.", done.stderr)


def test_the_names_of_the_build_id_table_are_padded_by_themselves():
    names = ["/" + "x" * length for length in range(9)]
    lines = "".join(f"binary path={name} build_id={'ab' * 20}\n" for name in names)
    data = make_recording("data", lines + "event name=e\nsample ip=1\n").read_bytes()
    at, _ = struct.unpack_from("=QQ", data, sum(struct.unpack_from("=QQ", data, 40)))
    for name in names:
        size, = struct.unpack_from("=H", data, at + 6)
        assert data[at + 36:at + size] == name.encode().ljust(len(name) // 8 * 8 + 8, b"\0")
        at += size


def records_of_stream(stream, wanted):
    at = 16
    while at < len(stream):
        kind, _, size = struct.unpack_from("=IHH", stream, at)
        if kind == wanted:
            yield stream[at:at + size]
        at += size


def test_in_a_stream_both_the_names_of_binaries_and_their_records_are_padded():
    names = ["/" + "x" * length for length in range(9)]
    lines = "".join(f"binary path={name} build_id={'ab' * 20}\n" for name in names)
    stream = make_recording("data", lines + "event name=e\nsample ip=1\n", "pipe").read_bytes()
    assert [whole[36:] for whole in records_of_stream(stream, 67)] == [
        name.encode().ljust(len(name) // 8 * 8 + 12, b"\0") for name in names]


@pytest.mark.parametrize("how", ["-b", "--jit"])
def test_perf_injects_into_our_recordings(how):
    record("-N", "-g", *BUSY)
    run(need("perf"), "--buildid-dir", "cache", "inject", how, "-i", "data", "-o", "injected")
    before, after = (hotlens("script", "-F", "time", "-i", name) for name in ("data", "injected"))
    assert before.stdout == after.stdout != ""


def test_a_stream_that_perf_injected_into_a_file_is_read():
    with open("stream", "wb") as stream:
        run("sh", "-c", '"$@" >&0', "sh", newest_perf(), "record", "-o", "-", *BUSY, stdin=stream)
    with open("stream", "rb") as stream:
        run(newest_perf(), "inject", "-b", "-i", "-", "-o", "injected", stdin=stream)
    before, after = (hotlens("script", "-F", "time", "-i", name) for name in ("stream", "injected"))
    assert before.stdout == after.stdout != ""


def feature_string(text):
    return [16, *struct.unpack("=4I", text.encode().ljust(16, b"\0"))]


@pytest.mark.parametrize("pmu, valid", [("ibs_op", 3 << 17), ("ibs_fetch", 3 << 48)])
def test_the_registers_of_ibs_are_those_that_perf_shows(pmu, valid):
    cpu = [32, *struct.unpack("=8I", b"AuthenticAMD,23,49,0".ljust(32, b"\0"))]
    script = "arch value=x86_64\n"
    for number, words in (9, cpu), (16, [1, 11, *feature_string(pmu)]):
        script += f"feature id={number} words={','.join(map(str, words))}\n"
    script += "event name=ibs type=11 fields=0x587\n"
    for seed in range(1, 40):
        values = [pow(seed + 1, 71 + i, 2**64 - 59) for i in range(8)]
        raw = struct.pack("=I8Q", 0, values[0] | valid, *values[1:])
        script += f"sample ip=1 raw={raw.hex()}\n"
    make_recording("data", script)
    ours, theirs = ([(line.split()[:2], dict(re.findall(r" (\w+) +(\d+)", line)))
                     for line in done.stdout.splitlines() if re.match(r"(ibs_|Ibs|ic_ibs)", line)]
                    for done in (hotlens("report", "-D", "-i", "data"),
                                 run(newest_perf(), "report", "-D", "-i", "data")))
    assert len(ours) == len(theirs) > 100
    for (register, fields), (their_register, their_fields) in zip(ours, theirs):
        assert register == their_register and their_fields.items() <= fields.items()


@pytest.mark.parametrize("options", ["-g", "-g --keep-stack-copies"])
def test_samples_with_stacks_have_only_what_pprofs_converter_reads(options):
    """It knows no registers, and wants no byte after the last field."""
    stream = hotlens("record", "-e", "page-faults:u", "-c", 5, *options.split(), "-o", "-", "true",
                     input=b"").stdout
    (attr,), samples = records_of_stream(stream, 64), list(records_of_stream(stream, 9))
    assert samples and struct.unpack_from("=Q", attr, 32)[0] == 0x427  # ends in the chain and raw
    for sample in samples:
        raw = 40 + 8 * struct.unpack_from("=Q", sample, 32)[0]
        assert raw + 4 + struct.unpack_from("=I", sample, raw)[0] == len(sample)
