"""Several -i: one profile, in which binaries are matched by build id."""
import json
import os
import random
import re
import shutil
from collections import Counter

import pytest

from export_readers import parse_pprof, read_folded
from harness import DATA, build, hotlens, make_recording, record, run, shapes
from html_support import make_page, stacks
from test_odd_files import tracepoint_recording
from toy import CHAINED, NAMES, TIMED, counts, sample, toy


def toys(folder, *recordings):
    """From the records and the events of each."""
    words = []
    for number, (records, events) in enumerate(recordings):
        toy(folder, records, events=events)
        words += ["-i", (folder / "perf.data").rename(folder / f"{number}.data")]
    return [*words, "--symfs", folder]


def events(*names, fields=CHAINED):
    return "".join(f"event name={name} fields={fields}\n" for name in names)


@pytest.mark.parametrize("seed", range(6))
def test_a_merged_profile_is_the_sum_of_its_parts(tmp_path, seed):
    dice = random.Random(seed)
    recordings, truth = [], {name: Counter() for name in "abc"}
    for _ in range(dice.randint(2, 4)):
        names = dice.sample("abc", dice.randint(1, 3))
        comms = dice.sample(["red", "green", "blue"], 2)
        records = "".join(f"comm pid=1 tid={tid} name={comm}\n"
                          for tid, comm in enumerate(comms, 2))
        for _ in range(200):
            stack = dice.choices(NAMES, k=dice.randint(1, 4))
            event, thread, period = dice.randrange(len(names)), dice.randrange(2), dice.randint(
                1, 99)
            records += sample(*stack, event=event, tid=thread + 2, period=period)
            truth[names[event]][(comms[thread], *reversed(stack))] += period
        recordings.append((records, events(*names)))
    words = toys(tmp_path, *recordings)
    report = hotlens("report", "--stdio", "-g", "none", *words, "--jobs", 1).stdout
    assert report == hotlens("report", "--stdio", "-g", "none", *words, "--jobs", 3).stdout
    for name, expected in truth.items():
        if expected:
            hotlens("export", *words, "-e", name, "-o", tmp_path / "a.folded")
            assert read_folded(tmp_path / "a.folded") == expected
            assert re.search(
                rf"of event '{name}'\n# Event count \(approx.\): {sum(expected.values())}\n",
                report)
    each = [
        counts(*words[at:at + 2], *words[-2:], "--no-children", keys="comm,symbol",
               measure="period") for at in range(0,
                                                 len(words) - 2, 2)
    ]
    assert counts(*words, "--no-children", keys="comm,symbol",
                  measure="period") == sum(each, Counter())


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Of one build under two names, and of another build under the first name."""
    folder = tmp_path_factory.mktemp("runs")
    made = {}
    for name, path, flag in ("first", "one/stacks",
                             "-O2"), ("moved", "two/copy", "-O2"), ("other", "three/stacks", "-O1"):
        (folder / path).parent.mkdir()
        build(DATA / "pitfalls/stacks.c", folder / path, flag)
        made[name] = record(folder / f"{name}.data", folder / path, "a", "b", options=["-N"],
                            event="cpu-clock:u")
    return folder, made


def rows_of_leaf(*recordings):
    words = [word for path in recordings for word in ("-i", path)]
    text = hotlens("report", "--stdio", "-n", "-s", "dso,symbol", *words).stdout
    return [(dso, int(count)) for count, dso in re.findall(r"(\d+) +(\S+) +\[\.\] leaf", text)]


def test_one_build_is_one_binary_under_any_name(tmp_path, runs):
    folder, made = runs
    (_, first), (_, moved) = rows_of_leaf(made["first"]) + rows_of_leaf(made["moved"])
    assert rows_of_leaf(made["first"], made["moved"]) == [("stacks", first + moved)]
    both = ["-i", made["first"], "-i", made["moved"]]
    for function in ["leaf"], ["--percent-limit", "50"]:
        text = hotlens("annotate", "--stdio", *both, *function).stdout
        assert re.findall(r"\((\d+) samples", text) == [str(first + moved)]
    hotlens("export", *both, "-o", tmp_path / "a.pb.gz")
    assert [
        mapping.file for mapping in parse_pprof(tmp_path / "a.pb.gz").mappings.values()
        if str(folder) in mapping.file
    ] == [str(folder / "one/stacks")]

    (folder / "one").rename(folder / "gone")
    try:
        assert rows_of_leaf(made["first"]) == []
        assert rows_of_leaf(made["first"], made["moved"]) == [("copy", first + moved)]
        assert "not found" not in hotlens("report", "--stdio", *both).stderr
    finally:
        (folder / "gone").rename(folder / "one")


def test_two_builds_of_one_name_stay_apart(runs):
    _, made = runs
    assert sorted(rows_of_leaf(
        made["first"],
        made["other"])) == sorted(rows_of_leaf(made["first"]) + rows_of_leaf(made["other"]))


def test_a_file_with_no_recorded_build_id_is_matched_only_while_unchanged(tmp_path):
    program = build(DATA / "pitfalls/stacks.c", tmp_path / "stacks", "-no-pie")
    leaf = int(re.search(r"(\w+) T leaf", run("nm", program).stdout)[1], 16)
    script = (f"event\nmmap start=0x400000 size=0x2000 path={program} time=0 "
              f"inode={program.stat().st_ino}\nsample ip={leaf} count=3\n")
    old, new = (make_recording(tmp_path / name, script) for name in ("old.data", "new.data"))
    assert "(6 samples" in hotlens("annotate", "--stdio", "-i", old, "-i", new, "leaf").stdout
    os.utime(old, (1, 1))
    assert rows_of_leaf(old, new) == rows_of_leaf(new, old) == [("stacks", 3)]


def test_a_kernel_is_matched_wherever_it_was_placed(tmp_path):
    text = 0xffffffff81000000
    (tmp_path / "kallsyms").write_text(f"{text:x} T _text\n{text + 0x100:x} T alpha\n"
                                       f"{text + 0x200:x} T beta\n{text + 0x300:x} T _etext\n")
    words = ["--kallsyms", tmp_path / "kallsyms"]
    for name, start in ("a", text), ("b", text + 0x2000000), ("c", text + 0x100):
        words += [
            "-i",
            make_recording(
                tmp_path / name, f"""event
            binary path=[kernel.kallsyms] build_id={"ab" * 20} mode=1
            mmap pid=-1 mode=1 start={start} size=0x300 offset={start} path=[kernel.kallsyms]_text
            sample mode=1 ip={start + 0x108} count=2
            sample mode=1 ip={start + 0x208}""")
        ]
    report = hotlens("report", "--stdio", "-n", "-s", "symoff", *words).stdout
    assert re.findall(r"(\d+) +\[k\] (\S+)", report) == [("6", "alpha+0x8"), ("3", "beta+0x8")]
    assert "cannot be merged" in hotlens("report", "--stdio", "-s", "cgroup", *words,
                                         status=1).stderr


def test_architectures_merge(tmp_path):
    for arch in "arm64", "s390x":
        for binary in (DATA / arch / "symfs").rglob("shapes/shapes"):
            id = re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[1]
            cached = tmp_path / ".debug/.build-id" / id[:2] / id[2:]
            cached.mkdir(parents=True)
            shutil.copy(binary, cached / "elf")
    words = [*shapes("arm64")[:2], *shapes("s390x")[:2], "--symfs", tmp_path, "-d", "shapes"]
    assert counts(*words, keys="symbol") == sum(
        (counts(*shapes(arch), "-d", "shapes", keys="symbol") for arch in ("arm64", "s390x")),
        Counter())
    text = hotlens("annotate", "--stdio", *words, "nested_loop").stdout
    assert re.search(r"\bb\.ne\b", text) and "%r14" in text


def test_bundles_merge_with_each_other_and_with_recordings(tmp_path):
    for arch in "arm64", "s390x":
        hotlens("bundle", *shapes(arch), "-o", tmp_path / arch)
    arm, s390 = (counts(*shapes(arch), "-d", "shapes", keys="symbol")
                 for arch in ("arm64", "s390x"))
    plain = shapes("arm64")[1]
    for first, second, expected in [(tmp_path / "arm64", tmp_path / "s390x", arm + s390),
                                    (plain, tmp_path / "arm64", arm + arm),
                                    (tmp_path / "arm64", plain, arm + arm)]:
        assert counts("-i", first, "-i", second, "-d", "shapes", keys="symbol") == expected


def test_groups_and_memory_reports():
    words = ["-i", DATA / "mem-group/perf.data", "--symfs", DATA / "mem-group/symfs"]
    for command in ["report", "--stdio"], ["mem", "report", "--stdio", "-F",
                                           "overhead,mem,symbol"], ["annotate", "--stdio"]:
        once, twice = hotlens(*command, *words), hotlens(*command, *words, *words[:2])
        assert re.findall(r"\d+\.\d\d\b", once.stdout) == re.findall(r"\d+\.\d\d\b",
                                                                     twice.stdout) != []
        assert "is given again" in twice.stderr


def test_what_only_some_recordings_have(tmp_path):
    words = toys(
        tmp_path, (sample("f1", period=1), events("a", fields=TIMED & ~0x80)),
        ("comm pid=1 tid=2 name=late\n" + sample("f1", "f0", tid=2, period=1), events("a")))
    done = hotlens("export", "--format", "folded", *words)
    assert done.stdout == "late;f0;f1 1\ntoy;f1 1\n" and "0.data has no call stacks" in done.stderr
    assert counts(*words, "--no-children", keys="tid") == {"1:toy": 1, "2:late": 1}
    assert "0.data do not say which CPU" in hotlens("report", "--stdio", "-C", 0, *words,
                                                    status=1).stderr
    assert [
        os.path.basename(recording["path"])
        for recording in json.loads(hotlens("report", "--json", *words).stdout)["recordings"]
    ] == ["0.data", "1.data"]
    assert hotlens("report", "--stdio", "--header", *words).stdout.count("# ========") == 4


def test_only_real_memory_samples_are_missed(tmp_path):
    """perf asks for addresses and sources with every DWARF recording."""
    dwarf = record(tmp_path / "dwarf.data", "true", options=["--call-graph", "dwarf"])
    for other, is_missed in (dwarf, False), (DATA / "mem-group/perf.data", True):
        said = hotlens("report", "--stdio", "-i", other, *shapes("arm64")[:2]).stderr
        assert ("flat.data has no memory accesses" in said) == is_missed


def test_each_recording_brings_the_formats_of_its_tracepoints(tmp_path):
    words = []
    for number, (name, id) in enumerate([("e", 7), ("f", 8), ("e", 7)]):
        printing = f'"{name}=%d", REC->five'
        words += ["-i", tracepoint_recording(tmp_path / str(number), printing, name, id)]
    done = hotlens("report", "--stdio", "-n", "-s", "trace", *words)
    if "libtraceevent" in done.stderr:
        pytest.skip("built without libtraceevent")
    assert re.findall(r"(\d) +(\w=5)", done.stdout) == [("2", "e=5"), ("1", "f=5")]
    assert "format" not in done.stderr


def test_the_page(tmp_path):
    words = toys(tmp_path, *[(sample(name), events("a")) for name in ("f1", "f2", "f11")])
    page = make_page(tmp_path, *words)
    assert {stack: count
            for (_, stack), count in stacks(page, "samples").items()} == {("f1", ): 1, ("f2", ): 1,
                                                                          ("f11", ): 1}
    memory = ["-i", DATA / "mem-group/perf.data"]
    hotlens("html", "-o", tmp_path / "memory.html", *memory, *memory)


@pytest.mark.parametrize("flag", ["--stdio", "--data-type"])
def test_annotate_does_not_blame_the_first_for_what_all_lack(tmp_path, flag):
    words = toys(tmp_path, *[(sample("f1"), events("a"))] * 2)
    said = hotlens("annotate", flag, "-d", "absent", *words, status=1).stderr
    assert f"0.data + {words[3]}: " in said


def test_a_damaged_or_missing_part_is_named(tmp_path):
    words = toys(tmp_path, *[(sample("f1") * 50, events("a"))] * 2)
    words[3].write_bytes(b"not a recording")
    assert "1.data" in hotlens("report", "--stdio", *words, status=1).stderr
    assert "none.data" in hotlens("annotate", "--stdio", *words[:2], "-i", "none.data",
                                  status=1).stderr


@pytest.mark.parametrize("command", [
    "script", "evlist", "buildid-list", "bundle --list", "c2c report --stdio", "mem report -D",
    "report -D", "report --stats", "report --tasks", "report --mmaps", "report --header-only"
])
def test_a_command_that_cannot_merge_reads_the_last_and_says_so(command):
    last = ["-i", DATA / "mem-group/perf.data"]
    done = hotlens(*command.split(), *shapes("arm64")[:2], *last)
    assert "only the last -i counts" in done.stderr
    assert done.stdout == hotlens(*command.split(), *last).stdout != ""


@pytest.mark.parametrize("words, status, message", [
    (["report", "--time", "10%/2"], 1, "percentages are of one recording"),
    (["report", "-i", "-", "-i", "-"], 1, "only once"),
    (["report", *["-i", "x"] * 9999], 129, "at most 10000"),
])
def test_refusals(words, status, message):
    assert message in hotlens(*words,
                              *shapes("arm64")[:2],
                              *shapes("armhf")[:2], status=status).stderr
