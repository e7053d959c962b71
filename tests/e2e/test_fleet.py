"""pprof for Go's compiler and for stores, and very many recordings at once."""
import gzip
import random
import re
import resource
import shutil
from collections import Counter

import pytest

from export_readers import parse_pprof, pprof_stacks
from harness import hotlens, make_recording, need, run
from toy import BASE, CHAINED, NAMES, USER, address, counts, sample, toy

EVENTS = f"event fields={CHAINED}\n"
GO_PROGRAM = """package main

type shape interface{ area() int }
type square struct{ side int }

func (s *square) area() int { return s.side * s.side }

//go:noinline
func total(shapes []shape) (sum int) {
    for _, s := range shapes {
        sum += s.area()
    }
    return
}

func main() { println(total([]shape{&square{3}})) }
"""


@pytest.mark.slow
def test_go_devirtualizes_the_hot_call(tmp_path):
    go = need("go")
    if int(re.search(r"go1\.(\d+)", run(go, "version").stdout)[1]) < 21:
        pytest.skip("profile-guided optimization needs Go 1.21")
    (tmp_path / "main.go").write_text(GO_PROGRAM)
    run(go, "build", "-o", "shapes", "main.go", cwd=tmp_path, timeout=600,
        env={"GOARCH": "amd64"})
    code = run(need("objdump"), "-d", tmp_path / "shapes").stdout
    inside = int(re.search(r"(\w+) <main\.\(\*square\)\.area>:", code)[1], 16)
    back = int(re.search(r"<main\.total>:.*?call +\*.*?\n +(\w+):", code, re.S)[1], 16)
    data = make_recording(
        tmp_path / "data", f"{EVENTS}mmap start=0x400000 size=0x200000 path={tmp_path}/shapes\n"
        f"sample ip={inside} chain={USER},{inside},{back} count=100\n")
    hotlens("export", "-i", data, "-o", tmp_path / "hot.pprof")
    # With -pgo, go build would compile the whole runtime again; this is what it runs for main.
    said = run(go, "build", "-gcflags=-m -pgoprofile=hot.pprof", "main.go", cwd=tmp_path,
               env={"GOARCH": "amd64"})
    assert re.search(r"main.go:11:\d+: PGO devirtualizing", said.stderr)


def test_code_without_symbols_is_named_by_its_binary(tmp_path):
    words = toy(tmp_path, "mmap start=0x900000 size=0x1000 path=/lib/libgone.so\n"
                f"sample ip=0x900010 chain={USER},0x900010,{BASE + 0x8000},0x10,{address('f1')}\n",
                events=EVENTS)
    hotlens("export", *words, "-o", tmp_path / "a.pb.gz")
    profile = parse_pprof(tmp_path / "a.pb.gz")
    assert all(location.lines for location in profile.locations.values())
    assert list(pprof_stacks(profile, 0)) == [("toy", "f1", "[unknown]", "[JIT]", "[libgone.so]")]


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """600 stacks of addresses, which are at most 64 stacks of 4 functions in each of 2 threads."""
    dice, lines = random.Random(1), ["comm pid=1 tid=2 name=other\n"]
    for number in range(600):
        chain = [address(dice.choice(NAMES[:4]), dice.randrange(1, 200)) for _ in range(3)]
        lines.append(f"sample tid={1 + number % 2} ip={chain[0]} period={dice.randrange(1, 99)} "
                     f"chain={','.join(map(str, [USER, *chain]))} count={1 if number else 500}\n")
    return toy(tmp_path_factory.mktemp("varied"), "".join(lines), events=EVENTS)


def totals(stacks, key):
    found = Counter()
    for stack, weight in stacks.items():
        found[key(stack)] += weight
    return found


@pytest.mark.parametrize("limit, loss, kept", [
    (["--max-samples", 200], "addresses and lines", lambda stack: stack),
    (["--max-size", 0.01], "addresses and lines", lambda stack: stack),
    (["--max-samples", 30], "callers", lambda stack: (stack[0], stack[-1])),
    (["--max-size", 0.001], "callers", lambda stack: (stack[0], stack[-1])),
    (["--max-samples", 4], "functions", lambda stack: stack[0])])
def test_a_limit_merges_rare_stacks_and_keeps_totals(tmp_path, varied, limit, loss, kept):
    hotlens("export", *varied, "-o", tmp_path / "whole.pb.gz")
    done = hotlens("export", *varied, *limit, "-o", tmp_path / "small.pb.gz")
    assert f"lost their {loss}\n" in done.stderr
    whole, small = parse_pprof(tmp_path / "whole.pb.gz"), parse_pprof(tmp_path / "small.pb.gz")
    size = len(gzip.decompress((tmp_path / "small.pb.gz").read_bytes()))
    used = size / 1e6 if limit[0] == "--max-size" else len(small.samples)
    assert 0.7 * limit[1] < used <= limit[1]
    for column in 0, 1:
        assert totals(pprof_stacks(small, column), kept) == totals(pprof_stacks(whole, column),
                                                                   kept)
    busiest, _ = pprof_stacks(whole, 0).most_common(1)[0]
    assert (busiest in pprof_stacks(small, 0)) == (loss != "functions")


def test_a_limit_that_is_met_changes_nothing_and_one_that_cannot_be_is_refused(varied):
    def export(*words, **options):
        return hotlens("export", "--format", "pprof", *varied, *words, input=b"", **options)

    assert export("--max-size", 4, "--max-samples", 600).stdout == export().stdout
    assert b"--split none" in export("--max-samples", 1, status=1).stderr


def test_many_recordings_keep_their_own_names_and_events(tmp_path):
    """Each recording numbers its commands and events in its own way."""
    inputs, expected = [], Counter()
    for number in range(24):
        events = ["one", "two"] if number % 3 else ["two", "one"]
        script = "".join(f"event name={name} config={name == 'one':d}\n" for name in events)
        for pid in range(1, 2 + number % 4):
            name = f"task{(number + pid) % 5}"
            script += f"comm pid={pid} name={name}\n" * (pid != 3)
            script += f"sample pid={pid} event={events.index('one')} count={number + 1}\n"
            script += f"sample pid={pid} event={events.index('two')} count=1000\n"
            expected[name if pid != 3 else ":3"] += number + 1
        inputs += ["-i", make_recording(tmp_path / f"{number}.data", script)]
    for jobs in 1, 2, 9:
        text = hotlens("export", "--format", "folded", "--weight", "samples", "-e", "one",
                       "--jobs", jobs, *inputs).stdout
        assert {line.split(";")[0]: int(line.split()[-1]) for line in text.splitlines()} == expected


@pytest.mark.slow
def test_many_recordings_need_few_descriptors(tmp_path):
    _, data, *symfs = toy(tmp_path, sample("f1", count=3), "zstd")
    inputs = [word for number in range(600)
              for word in ("-i", shutil.copyfile(data, tmp_path / str(number)).name)]
    found = counts(*inputs, *symfs, keys="comm", cwd=tmp_path,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    assert found == {"toy": 1800}


def test_small_losses_of_many_recordings_are_one_note(tmp_path):
    _, data, *symfs = toy(tmp_path, sample("f1", count=1000) + "record type=2 words=100,3\n")
    inputs = [word for number in range(12)
              for word in ("-i", shutil.copy(data, tmp_path / str(number)))]
    said = hotlens("export", "--format", "folded", *inputs, *symfs).stderr
    assert re.findall(r"(\d+) samples or other records", said) == ["36"]
