"""evlist, buildid-list, and the header, statistics, task list and raw dump of a recording."""
import random
import re

import pytest

from harness import DATA, corpus, hotlens, make_recording, need, run

USER, KERNEL = 2**64 - 512, 2**64 - 128


@pytest.fixture
def show(tmp_path):
    return lambda recording, *words: hotlens(
        *words, "-i", make_recording(tmp_path / "data", recording)).stdout


def test_event_lists(show):
    recording = "event name=a members=2 period=7\nevent name=b flags=0x40400\nevent name=c\nsample"
    assert show(recording, "evlist", "-g") == "{a,b}\nc\n"
    assert show(recording, "evlist", "-F").splitlines()[:2] == ["a: sample_period=7",
                                                                "b: sample_freq=1000"]
    recording = "event name=x type=3 config=0x10102 fields=3 flags=0x10002\nsample"
    assert show(recording, "evlist", "-v") == (
        "x: type: 3 (PERF_TYPE_HW_CACHE), size: 128, config: 0x10102 ("
        "PERF_COUNT_HW_CACHE_RESULT_MISS | PERF_COUNT_HW_CACHE_OP_WRITE | PERF_COUNT_HW_CACHE_LL), "
        "{ sample_period, sample_freq }: 1000, sample_type: IP|TID, inherit: 1, precise_ip: 2\n")


def test_build_ids(show):
    recording = (f"event\nbinary path=/z build_id={'11' * 20}\n"
                 f"binary path=/a build_id={'22' * 20}\n"
                 "mmap start=0 size=9 path=/z\nmmap start=16 size=9 path=/a\nsample ip=1")
    assert show(recording, "buildid-list") == f"{'22' * 20} /a\n{'11' * 20} /z\n"
    assert show(recording, "buildid-list", "-H") == f"{'11' * 20} /z\n"


@pytest.mark.parametrize("form", [["pipe"], ["pipe", "zstd"]])
def test_a_stream_lists_the_build_ids_of_its_table_and_of_its_mappings(tmp_path, form):
    listed, mapped = "11" * 20, "22" * 20
    path = make_recording(tmp_path / "data", (
        f"binary path=/a build_id={listed}\nevent\nmmap start=0 size=9 path=/a\n"
        f"mmap start=16 size=9 path=/b build_id={mapped}\nsample ip=1\nsample ip=17\n"), *form)
    assert hotlens("buildid-list", "-i", path).stdout == f"{listed} /a\n{mapped} /b\n"


def test_build_id_of_a_binary():
    binary = DATA / "s390x/symfs/opt/shapes/shapes"
    notes = run(need("readelf"), "-n", binary).stdout
    assert hotlens("buildid-list", "-i", binary).stdout == re.search(r"Build ID: (\w+\n)", notes)[1]


def test_header(show):
    recording = "host value=box\nfeature id=7 words=8,6\nfeature id=22 words=1,0,1048576,0,1,0," \
                "3,0,70,0,70,0,0x1d,0x80000000,1,0\nevent\nsample"
    text = show(recording, "script", "--header-only")
    assert "# hostname : box\n" in text and "# nrcpus online : 6\n# nrcpus avail : 8\n" in text
    assert "# MEM_TOPOLOGY info available, use -I to display\n" in text
    assert "#    3 [6M]: 0,2-4,63-64\n" in show(recording, "script", "--header-only", "-I")


@pytest.mark.parametrize("feature", [3, 7, *range(10, 12), 13, 14, 16, *range(20, 35)])
def test_any_feature_section_is_survived(tmp_path, feature):
    rng = random.Random(feature)
    for _ in range(4):
        words = rng.choices([0, 1, 1, 2, 4, 8, 200, 2**31, 2**32 - 1], k=rng.randint(1, 80))
        section = f"feature id={feature} words={','.join(map(str, words))}"
        path = make_recording(tmp_path / "data", f"{section}\nevent\nsample")
        done = hotlens("script", "-i", path, "--header", "-I", status=None, timeout=20)
        assert done.returncode == 0 or (done.returncode == 1 and str(path) in done.stderr)
        assert len(done.stdout) < 100000


def test_statistics(show):
    lines = show("event name=a\nevent name=b\ncomm name=x\nsample event=1 count=3",
                 "report", "--stats").splitlines()
    assert [line.split()[2] for line in lines if "SAMPLE events:" in line] == ["3", "3"]
    assert "b stats:" in lines and "a stats:" not in lines


def test_task_tree(show):
    recording = ("event\ncomm pid=5 name=top\nmmap pid=5 start=0x1000 size=0x3000 path=/a inode=9\n"
                 "fork pid=9 tid=9 ppid=5 ptid=5\nfork pid=7 tid=7 ppid=5 ptid=5\n"
                 "fork pid=3 tid=3 ppid=7 ptid=7\ncomm pid=3 name=leaf\n"
                 "mmap pid=3 start=0x2000 size=0x1000 path=/b inode=8")
    rows = [(line.split()[1], line.split("|")[1]) for line in
            show(recording, "report", "--tasks").splitlines()[1:]]
    assert rows == [("0", "swapper"), ("5", " top"), ("7", "  top"), ("3", "   leaf"),
                    ("9", "  top")]
    assert re.search(r"leaf\n +1000-2000 r-xp 00000000 9 /a\n +2000-3000 r-xp 00000000 8 /b\n"
                     r" +3000-4000 r-xp 00002000 9 /a\n", show(recording, "report", "--mmaps"))


def test_ring_of_parents(show):
    text = show("event\nfork pid=2 tid=2 ppid=3 ptid=3\nfork pid=3 tid=3 ppid=2 ptid=2",
                "report", "--tasks")
    assert [line.split()[1] for line in text.splitlines()[1:]] == ["0", "2", "3"]


@pytest.mark.parametrize("command", ["report", "script"])
def test_dump_never_mixes_stack_sources(show, command):
    recording = (f"event fields={0x967} branch_type={0x801}\n"
                 f"sample ip=0xaa1 chain={USER},0xaa1,0xaa2 branches=0xbb1,0xbb0,0")

    def entries(*words):
        text = show(recording, command, "-D", *words)
        return set(re.findall(r"^\.{5} +\d+: 0*([ab]{2}\d)$", text, re.M))
    assert entries() == entries("--call-graph", "lbr") == {"bb0", "bb1"}
    assert entries("--call-graph", "fp") == {"aa1", "aa2"}


def test_dump_survives_any_record(tmp_path):
    rng = random.Random(3)
    kinds = [kind for kind in [*range(1, 24), 69, *range(72, 81), 82, *range(84, 88)] if kind != 9]
    words = ["0", "1", "3", str(2**64 - 1)]
    records = "".join(
        f"record type={kind} words={','.join(rng.choices(words, k=size))}\n"
        for kind in kinds for size in (1, 2, 5, 12))
    done = hotlens("script", "-D", "-i", make_recording(tmp_path / "data", "event\n" + records),
                   status=1, timeout=20)
    assert len(re.findall(r"^0x\w+@.*: event: ", done.stdout, re.M)) >= 4 * len(kinds)


def test_tracepoint_payloads_and_damage(tmp_path):
    source = corpus("public/tracepoints-6.6.data")
    done = hotlens("script", "-i", source, "-F", "event,trace")
    if "libtraceevent" in done.stderr:
        pytest.skip("built without libtraceevent")
    assert "trace_fields: " in hotlens("evlist", "-i", source, "--trace-fields").stdout
    assert re.search(r": \w+=", done.stdout)
    damaged = tmp_path / "data"
    damaged.write_bytes(source.read_bytes().replace(b"\x08Dtracing", b"\x08Dtracinx"))
    assert "TRACING_DATA" in hotlens("script", "-i", damaged, status=1).stderr
