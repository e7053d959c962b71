"""Programs that run perf or read its files, with hotlens linked as perf. Each is optional."""
import glob
import json
import os
import re
from pathlib import Path

import pytest
from harness import HOTLENS, ROOT, build, hotlens, need, run
from recording_support import TOOLS, perf_events  # noqa: F401

pytestmark = [pytest.mark.usefixtures("perf_events"), pytest.mark.slow]
CLIENTS = ROOT / "build-clients"  # where scripts/setup-clients puts them


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The converters want DWARF 4, relocations and fixed addresses."""
    return build(TOOLS / "three_to_one.c", tmp_path_factory.mktemp("program") / "three_to_one",
                 "-O1", "-pthread", "-gdwarf-4", "-no-pie", "-Wl,-q")


@pytest.fixture(autouse=True)
def linked_as_perf(perf_events, monkeypatch):  # noqa: F811
    Path("bin").mkdir()
    Path("bin/perf").symlink_to(HOTLENS)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    monkeypatch.setenv("GLOG_logtostderr", "1")  # or AutoFDO leaves its logs in /tmp


def record(program, options):
    """Returns the samples of the two functions, as hotlens counts them, and of all."""
    done = run("perf", "record", "-o", "data", *options.split(), program, 100)
    assert "takes over" not in done.stderr
    names = hotlens("script", "-i", "data", "-G", "-F", "ip,sym").stdout.splitlines()
    counts = {name: sum(line.endswith(f" {name}") for line in names) for name in ("heavy", "light")}
    assert counts["heavy"] > counts["light"] > 0
    return counts, len(names)


def installed(name, *patterns):
    return need(name, *(path for pattern in patterns for path in sorted(glob.glob(str(pattern)))))


def test_perf2bolt(program):
    converter = installed("perf2bolt", "/usr/lib/llvm-*/bin/perf2bolt")
    counts, _ = record(program, "-e cpu-clock:u")
    run(converter, "-nl", "-p", "data", "-o", "fdata", program)
    rows = [line.split() for line in Path("fdata").read_text().splitlines()[1:]]
    assert counts == {name: sum(int(row[3]) for row in rows if row[1].split("/")[0] == name)
                      for name in counts}


@pytest.mark.parametrize("options", ["--call-graph dwarf --aio --sample-cpu", "-g"])
def test_hotspots_parser(program, options):
    parser = installed("hotspot-perfparser", "/usr/lib/*/libexec/hotspot-perfparser",
                       CLIENTS / "hotspot-perfparser")
    _, total = record(program, options)
    assert f"samples: {total}\n" in run(parser, "--input", "data", "--print-stats").stdout
    run(parser, "--input", "data", "--output", "parsed")
    assert b"heavy" in Path("parsed").read_bytes()


@pytest.mark.parametrize("options", ["--call-graph dwarf", "-g"])
def test_samply(program, options):
    samply = installed("samply", CLIENTS / "samply/bin/samply")
    _, total = record(program, options)
    run(samply, "import", "--save-only", "-o", "profile.json", "data")
    profile = json.loads(Path("profile.json").read_text())
    assert sum(thread["samples"]["length"] for thread in profile["threads"]) == total
    assert program.name in [library["name"] for library in profile["libs"]]


@pytest.mark.parametrize("options", ["", "-g"])
@pytest.mark.parametrize("converter, output", [
    ("create_gcov", "--gcov=out"), ("create_llvm_prof", "--out=out --format=text")])
def test_the_converters_of_autofdo(program, converter, output, options):
    converter = need(converter)
    record(program, f"-e cpu-clock:u {options}")
    run(converter, f"--binary={program}", "--profile=data", "--use_lbr=false", *output.split())
    text = Path("out").read_text() if "text" in output else run(need("dump_gcov"), "out").stdout
    weights = dict(re.findall(r"^(\w+)(?: total)?:(\d+)", text, re.M))
    assert int(weights["heavy"]) > int(weights["light"]) > 0


@pytest.mark.parametrize("output", ["data", "-"])
@pytest.mark.parametrize("options", ["", "-g", "-g --keep-stack-copies -F 500"])
def test_perf_to_profile(program, options, output):
    converter = need("perf_to_profile")
    stream = hotlens("record", "-o", output, *options.split(), program, 100, input=b"").stdout
    if output == "-":
        Path("data").write_bytes(stream)
    total = len(hotlens("script", "-i", "data", "-G", "-F", "ip").stdout.splitlines())
    assert f" {total} SAMPLE events" in run(converter, "-i", "data", "-o", "profile.pb").stderr
    assert program.name.encode() in Path("profile.pb").read_bytes()
