"""script, evlist, buildid-list and the listings against the newest perf, byte for byte."""
import pytest

from harness import DATA, corpus, hotlens, newest_perf, record, run, timed_shapes

EVENTS = "--show-mmap-events --show-switch-events --show-lost-events --show-namespace-events"


def assert_same(words, *more):
    words = [*words.split(), *more]
    expected = run(newest_perf(), *words).stdout
    assert expected.strip()
    assert hotlens(*words).stdout.splitlines() == expected.splitlines()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    command = timed_shapes(folder, "-fno-omit-frame-pointer", milliseconds=30)
    return record(folder / "data", *command, perf=newest_perf(),
                  event="{cpu-clock:u,page-faults:u}",
                  options=["-g", "-d", "-k", "mono", "--sample-cpu", "--user-regs",
                           "--switch-events"])


@pytest.mark.parametrize("words", [
    "script --no-inline -F comm,pid,tid,cpu,time,period,event,ip,dso --max-stack 1",
    "script -G -S nested_loop,recurse,bit_tests --header -I",
    f"script -F comm,tid,misc,tod,time,addr,uregs --ns {EVENTS} --show-task-events",
    "script -G -S nested_loop,bit_tests -F ip,sym,dsoff,srcline,insn,insnlen,time --deltatime",
    "evlist -v", "evlist -g", "evlist -F --trace-fields", "buildid-list",
    "report --stats", "report --tasks", "report --header-only",
])
def test_own_recording(own, words):
    assert_same(words, "-i", own)


@pytest.mark.parametrize("arch", ["arm64", "ppc64el", "s390x"])
def test_other_architectures(arch):
    assert_same("script", "-f", "-i", DATA / arch / "flat.data", "--symfs", DATA / arch / "symfs")
    assert_same("script --header-only -I", "-f", "-i", DATA / arch / "flat.data")


@pytest.mark.parametrize("name, words", [
    ("public/lbr-cycles-4.13", "-F ip,brstack,dso --show-mmap-events"),
    ("public/lbr-cycles-4.13", "-F brstacksym,flags"),
    ("public/lbr-cycles-4.13", "-F ip,brstackinsnlen,srcline --max-blocks 4"),
    ("public/lbr-cycles-4.13", "-F ip,brstackinsn"),
    ("public/lbr-speculation-5.19", "-F +brstack"),
    ("public/lbr-6.8", "-D"),
    ("public/arm64-injected-branches-5.15", ""),
    ("public/arm64-system-wide-6.1", ""),
    ("public/mem-loads-5.17", "-D"),
    ("public/tracepoints-6.6", ""),
    ("public/switch-namespaces-4.14", f"-D {EVENTS}"),
    ("public/lost-samples-4.4", "-D"),
    ("public/pipe-6.12", "-D"),
    ("synthetic/c2c/perf", "-F -sym,-symoff"),
])
def test_corpus(name, words):
    assert_same(f"script {words}", "-f", "-i", corpus(f"{name}.data"),
                "--symfs", corpus("public/symfs"))
