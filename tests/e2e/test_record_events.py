"""Events of machines that are not here, through a mock sysfs and tests/tools/fake_pmu.c."""
import errno
import os
import re
import resource
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import pytest

import mock_sysfs
from harness import HOTLENS, hotlens, newest_perf, run
from recording_support import need_root, own_user, perfs, record

pytestmark = pytest.mark.usefixtures("perf_events")

INTEL_EVENTS = """
cycles cpu-cycles instructions branches branch-misses ref-cycles bus-cycles cache-misses
stalled-cycles-frontend idle-cycles-backend L1-dcache-loads L1-dcache-load-misses LLC-stores
dTLB-store-misses iTLB-load-misses l1d-prefetch-miss node-loads branch-load-misses r1a8 r1a8:pp
cycles:u cycles:k cycles:uk cycles:h cycles:ppp cycles:P cycles:upp cycles:G cycles:H cycles:I
cycles:D cycles:e cpu-clock task-clock:u faults cs,migrations major-faults/period=7/
cpu/event=0x3c/ cpu/event=0xa8,umask=1,cmask=2,inv,edge/k cpu/split=0xab/ cpu/cycles/
cpu/instructions/u cpu/tx-start/ tx-start cpu/tx-start,cmask=2/ cpu/needs-mask,umask=3/ cpu/r1a8/
cpu/config=0x123,config1=5/ cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc000001/
cpu/event=1,period=1000,name=mine/ cycles/freq=99/ cycles/call-graph=fp,max-stack=9/
cycles/time=0,no-inherit/ cycles/branch_type=any/ cpu/mem-loads,ldlat=50/pp cpu/mem-stores/P
{cycles,instructions} {cycles:k,branches}:u {cycles,branches,faults}:S {cycles,branches}:D
name{cycles,branches},faults cycles,faults/period=10/ mem:0x1000 mem:0x1000/8:w mem:0x1000:x
intel_pt// intel_pt//u intel_pt/cyc,cyc_thresh=4/u intel_pt/tsc=0,mtc=0/k
intel_pt/noretcomp,psb_period=0,mtc_period=6/u intel_pt/branch=0,ptw/u faults,intel_pt//u
""".split()
INTEL_OPTIONS = """-F 999;-c 5000;--call-graph fp;--call-graph fp,20;--call-graph dwarf
--call-graph dwarf,1001
--call-graph lbr;-b;-j any_call,u;-j ind_call,cond,save_type;-d;-W;--sample-cpu;--all-user
--all-kernel;--per-thread;-i;-k mono;--switch-events;-D 1;-a;-C 0;--phys-data;-R;-s;-P -c 9
--user-regs=ax,sp;-Iip;--running-time;--transaction;--call-graph fp --user-callchains
--no-buffering"""
CASES = [
    *(("intel", f"record -e {events}") for events in INTEL_EVENTS),
    *(("intel", f"record -e cycles {words}") for words in re.split("[;\n]", INTEL_OPTIONS)),
    ("intel", "record"), ("intel", "record -e intel_pt//u --per-thread"),
    ("intel", "record -e intel_pt//u -a -m ,64"), ("intel", "record -a -e cas_count_read"),
    ("intel", "record -a -e imc/event=4/"), ("amd", "record -e ibs_op/cnt_ctl=1/"),
    ("amd", "record -e cpu/event=0x28f/"),
    *((name, words) for name in ("intel", "hybrid") for words in (
        "mem record", "mem record -t load --ldlat 70", "mem record -t store -U", "c2c record",
        "c2c record -u -l 9")),
    *(("hybrid", f"record -e {events}") for events in (
        "cycles", "branches:u", "LLC-loads", "cpu_atom/cycles/", "cpu_core/event=0x3c/", "tx-start",
        "r1a8", "{cycles,branches}", "faults")),
]


def attributes(reader, path="data"):
    """Each event's settings by name, as numbers or lists of flags."""
    lines = re.findall(" type:.*", run(reader, "evlist", "-v", "-i", path).stdout)
    settings = (re.findall(r"(\w+)(?: })?: ([\w|]+)", line) for line in lines)
    return [{key: value for key, value in event if key != "size"} for event in settings]


def need_intel():
    if "GenuineIntel" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("perf chooses memory events and trace units by the real CPU's vendor")


@pytest.mark.parametrize("name, words", CASES)
def test_same_attributes_as_perf(machine, name, words):
    need_root()
    perf, env = newest_perf(), machine(name)
    if os.uname().machine != "x86_64" or (name == "hybrid" and mock_sysfs.CPUS < 2):
        pytest.skip("the mock machines are x86 ones, with two CPUs or more")
    if "record" != words.split()[0] or "intel_pt" in words:
        need_intel()
    rest = ["-N", "--no-bpf-event", "--synth=no", "--", "true"]
    hotlens(*words.split(), "-o", "data", *rest, env=env)
    if "intel_pt" not in words and not re.search(r"-k \w|clockid", words):
        rest.insert(0, "--clockid=mono")  # our default
    # Without its tables of vendor events, perf knows the machine by the mock alone.
    run(perf, *words.split(), "-o", "theirs", "-B", *rest, env={**env, "PERF_CPUID": "none-0-0"})
    expected = attributes(perf, "theirs")
    assert expected
    for ours, theirs in zip(attributes(perf), expected, strict=True):
        assert theirs and not sorted(ours.items() ^ theirs.items())
    if name != "hybrid" and "-e" in words and "-a" not in words and "mem:" not in words:
        ours, theirs = (run(perf, "evlist", "-i", path).stdout for path in ("data", "theirs"))
        assert theirs and ours == theirs


@pytest.mark.parametrize("name, words, wanted", [
    ("arm", "record -e arm_spe_0/branch_filter=1/",
     {"type": "4008", "config": "0x100000001", "sample_freq": "1024",
      "sample_type": "IP|TID|TIME|CPU|IDENTIFIER|DATA_SRC"}),
    ("arm", "record -e arm_spe/ts_enable=0,jitter/ -c 5000",
     {"config": "0x10000", "sample_freq": "5000"}),
    ("arm", "record -e arm_spe// --per-thread",
     {"config": "0", "sample_type": "IP|TID|IDENTIFIER|DATA_SRC"}),
    ("arm", "mem record --no-phys-data", {"config": "0x600000003", "config2": "0x1e"}),
    ("arm", "mem record -t store", {"config": "0x400000003", "config2": None}),
    ("arm", "c2c record -e spe-load -l 7", {"config": "0x200000003", "config2": "0x7"}),
    ("arm", "record -e cs_etm/@tmc_etr0/u",
     {"type": "4009", "config": "0x10004000", "config2": "0xa7509f2c", "sample_freq": "1",
      "exclude_kernel": "1"}),
    ("arm", "record -e cs_etm/cycacc/ --per-thread", {"config": "0x1000", "config2": None}),
    ("intel", "record -e cpu/umask=2,tx-start/", {"config": "0x2c9"}),
    ("amd", "mem record", {"type": "4011", "config": "0", "config1": None}),
    ("zen5", "mem record --ldlat 256 -U", {"type": "4011", "config1": "0x100", "config2": "0x1"}),
])
def test_attributes_that_perf_cannot_confirm(machine, name, words, wanted):
    need_root()
    hotlens(*words.split(), "-N", "-o", "data", "true", env=machine(name))
    first, *others = attributes(HOTLENS)
    assert {key: first.get(key) for key in wanted} == wanted
    if name == "arm":
        assert others[-1]["mmap2"] == "1" and "mmap2" not in first


def record_trace(env, trace, *words):
    """Feeds the bytes through an AUX buffer of 8 KiB, so that they wrap around."""
    Path("trace").write_bytes(trace)
    record("-N", "-m", ",8K", *words, "sh", "-c", "while [ -e trace ]; do sleep 0.02; done",
           env={**env, "FAKE_TRACE": os.path.abspath("trace")})
    data, found = Path("data").read_bytes(), b""
    at, size = struct.unpack_from("QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("IHH", data, at)
        if kind == 71:
            payload, offset = struct.unpack_from("QQ", data, at + 8)
            assert offset == len(found)
            found += data[at + size:at + size + payload]
            size += payload
        at += size
    assert found == trace.ljust((len(trace) + 7) // 8 * 8, b"\0")


def test_spe_is_decoded(machine):
    addresses = [0x400000 + 4 * i for i in range(300)]
    loads = (b"\xb0" + struct.pack("<Q", pc | 1 << 63) + b"\x49\x00\x52\x16\x00\x01"
             for pc in addresses)
    record_trace(machine("arm"), b"".join(load.rjust(64, b"\0") for load in loads),
                 "-e", "arm_spe_0/load_filter/", "--per-thread")
    for reader in HOTLENS, newest_perf():
        shown = run(reader, "script", "-i", "data", "--itrace=M", "-F", "ip").stdout.split()
        assert [int(word, 16) for word in shown] == addresses
    assert re.search(r"MIDR +:0x413fd0c1", run(newest_perf(), "report", "-D", "-i", "data").stdout)


def test_intel_pt_metadata_is_perfs(machine):
    need_intel()
    perf, env = newest_perf(), machine("intel")
    record_trace(env, (b"\x02\x82" * 8 + b"\x02\x23" + bytes(46)) * 300 + b"\x02\x23", "-e",
                 "intel_pt//u")
    run(perf, "record", "-B", "--no-bpf-event", "-o", "theirs", "-e", "intel_pt//u", "true",
        env=env)
    ours, theirs = (run(perf, "report", "-D", "-i", path).stdout for path in ("data", "theirs"))
    assert ours.count(" PSB\n") == 300
    ours, theirs = (re.search(r"PMU Type.*?\n\n", dump, re.S)[0] for dump in (ours, theirs))
    assert re.sub("Time Zero.*", "", ours) == re.sub("Time Zero.*", "", theirs)


def test_coresight_metadata_is_read_by_perf(machine):
    # Frames of the formatter: trace id 0x10, then a synchronization and ignorable packets.
    frame = b"\x21" + bytes(11) + b"\x80\x70\x70\x00"
    record_trace(machine("arm"), frame * 800, "-e", "cs_etm/retstack/u")
    done = run(newest_perf(), "report", "-D", "-i", "data")
    for name, value in [("TRCCONFIGR", "1840"), ("TRCTRACEIDR", "10"), ("TRCIDR0", "28000ea1"),
                        ("TRCIDR1", "4100f403"), ("TRCAUTHSTATUS", "cc"), ("NR_TRC_PARAMS", "8")]:
        assert re.search(rf"{name}\s+{value}\n", done.stdout), name
    assert done.stdout.count("I_ASYNC :") == 800


def test_vendor_names(machine):
    env = {**machine("intel"), "LIBPFM_FORCE_PMU": "skl"}
    if not hotlens("list", "vendor", env=env).stdout:
        pytest.skip("hotlens has no libpfm4")
    assert "br_misp_retired.all_branches" in hotlens("list", "br_misp", env=env).stdout
    for name in "mem_load_retired.l3_miss:upp", "skl::MEM_LOAD_RETIRED:L3_MISS:upp":
        record("-e", name, "true", env=env)
        (event,) = attributes(HOTLENS)
        assert (int(event["config"], 16) & 0xffff, event["precise_ip"]) == (0x20d1, "2")


def test_list(machine):
    text = hotlens("list", "--details", env=machine("intel")).stdout
    for wanted in "OR cycles", "LLC-load-misses", "cpu/tx-start/", "event=0xc9", "intel_pt//":
        assert wanted in text
    names = hotlens("list", "--raw-dump", "sw", "hw", "cache", env=machine("intel")).stdout.split()
    record("--dry-run", "-e", ",".join(names), "true", env=machine("intel"))
    assert "hardware counters" in hotlens("list", "hw", env={"SYSFS_PATH": "/absent"}).stderr


@pytest.mark.parametrize("name, words, message", [
    ("intel", "-e cylces", "did you mean 'cycles'"), ("intel", "-e cycles:z", "modifiers"),
    ("intel", "-e cycles:pppp", "ppp"), ("intel", "-e cycles,", "name is missing"),
    ("intel", "-e {cycles", "brace"), ("intel", "-e {{cycles}}", "group"),
    ("intel", "-e cpu/event=1", "slash"), ("intel", "-e cpu/evnt=1/", "the terms are cmask"),
    ("intel", "-e cpu/event=256/", "at most 0xff"), ("intel", "-e cpu/event=x/", "number"),
    ("intel", "-e cpu/needs-mask/", "'umask'"), ("intel", "-e cycles/overwrite/", "not supported"),
    ("intel", "-e iTLB-stores", "no such event"), ("intel", "-e arm_spe_0//", "no PMU"),
    ("intel", "-e mem:x", "breakpoint"), ("intel", "-e duration_time", "stat"),
    ("intel", "-e intel_pt/mtc_period=1/", "0 3 6 9"), ("intel", "-e intel_pt// -k mono", "-k"),
    ("intel", "-e intel_pt//,intel_pt//", "second hardware trace"),
    ("intel", "-e cycles --filter x", "must follow"), ("intel", "-F 1 -c 1", "only one"),
    ("intel", "-C 60000", "not online"), ("intel", "-C 0 -p 1", "choose one"),
    ("intel", "-p 2000000000", "no process"), ("intel", "--call-graph lbr -b", "LBR"),
    ("arm", "-e arm_spe// -F 99", "period"), ("arm", "-e cs_etm/@etf/", "@tmc_etr0"),
    ("arm", "-e cs_etm/contextid2/", "contextid2=0"), ("arm", "-e cs_etm//,arm_spe//", "one kind"),
])
def test_mistakes_are_explained(machine, name, words, message):
    assert message in record(*words.split(), "touch", "ran", env=machine(name), status=1).stderr
    assert not os.listdir()


@pytest.mark.parametrize("reason, words, message", [
    (errno.ENOENT, "-e branches", "this CPU does not have it"),
    (errno.EBUSY, "-e r1", "other profiler"),
    (errno.EOPNOTSUPP, "-e r1 -b", "cannot record branches"), (errno.EOPNOTSUPP, "-e r1:pp", ":P"),
    (errno.EINVAL, "-e {cs,r1}", ":W"), (errno.ENOSYS, "-e r1", "CONFIG_PERF_EVENTS"),
])
def test_refusals_get_cause_and_cure(machine, reason, words, message):
    env = {**machine("intel"), "FAKE_REFUSAL": str(reason)}
    assert message in record(*words.split(), "true", env=env, status=1).stderr


def test_virtual_machine(machine):
    env = {**machine("intel"), "SYSFS_PATH": "/absent", "FAKE_REFUSAL": str(errno.ENOENT)}
    assert "virtual machine" in record("-e", "branches", "true", env=env, status=1).stderr
    assert "virtual machine" in hotlens("mem", "record", "true", env=env, status=1).stderr


def test_less_is_asked_of_lesser_machines(machine):
    record("-W", "true", env={**machine("intel"), "FAKE_PRECISION": "1", "FAKE_OLD_KERNEL": "1"})
    (event,) = attributes(HOTLENS)
    assert (event["precise_ip"], event["read_format"]) == ("1", "ID")
    assert event["sample_type"].endswith("WEIGHT") and "exclude_guest" not in event


def test_too_many_open_files():
    events = ["-e", ",".join(["cs"] * 40), "true"]
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    record(*events, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (30, hard)))
    assert "ulimit -n" in record(*events, status=1, preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_NOFILE, (30, 30))).stderr


def test_seccomp():
    number = {"x86_64": 298, "aarch64": 241}.get(os.uname().machine) or pytest.skip("unknown CPU")
    confine = f"""if True:
        import ctypes, os, struct, sys
        code = ctypes.create_string_buffer(struct.pack(
            "HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, {number}, 6, 0, 0, 0x50001, 6, 0, 0, 0x7fff0000))
        prctl = ctypes.CDLL(None).prctl
        assert prctl(38, 1, 0, 0, 0) == 0
        assert prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
        os.execv(sys.argv[1], sys.argv[1:])"""
    assert "seccomp" in run(sys.executable, "-c", confine, HOTLENS, "record", "true",
                            status=1).stderr


def test_unprivileged_user():
    need_root()
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text() != "2\n":
        pytest.skip("perf_event_paranoid is not 2")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        copy = shutil.copy(HOTLENS, folder)

        def as_nobody(*words, status=1):
            return run(copy, "record", "-o", "data", *words, "true", user=own_user(), cwd=folder,
                       status=status,
                       env={"HOME": folder}, preexec_fn=lambda: resource.setrlimit(
                           resource.RLIMIT_MEMLOCK, (0, 0))).stderr
        as_nobody("-e", "cpu-clock:u", "-g", status=0)
        said = as_nobody("-e", "cpu-clock", "--call-graph", "dwarf", status=0)
        assert "only user space" in said and "warning" not in said
        assert hotlens("evlist", "-f", "-i", f"{folder}/data").stdout == "cpu-clock:u\n"
        for perf in perfs():
            assert "rror" not in run(perf, "script", "-f", "-i", f"{folder}/data").stderr
        assert "perf_event_paranoid=0" in as_nobody("-a")
        assert "perf_event_paranoid=1" in as_nobody("-e", "cs:k")
        assert "another user's" in as_nobody("-p", os.getpid())
        assert "perf_event_mlock_kb" in as_nobody("-m", "64M")
