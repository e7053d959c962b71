"""Ordinary commands against the rules of other processors' drivers, which fake_drivers.c holds."""
import re
from pathlib import Path

import pytest

import mock_sysfs
from harness import HOTLENS, build, hotlens
from recording_support import TOOLS, need_root, record
from test_record_events import attributes

pytestmark = pytest.mark.usefixtures("perf_events")


@pytest.fixture(scope="module")
def on(machine, tmp_path_factory):
    need_root()
    library = build(TOOLS / "fake_drivers.c", tmp_path_factory.mktemp("drivers") / "drivers.so",
                    "-shared", "-fPIC", "-D_GNU_SOURCE")

    def environment(name, **more):
        env = machine(name)
        return {**env, "LD_PRELOAD": f"{library} {env['LD_PRELOAD']}", "FAKE_MACHINE": name,
                "FAKE_LOG": "log", "FAKE_COUNT": "1", **more}
    return environment


def opened():
    return Path("log").read_text().splitlines()


def test_a_kind_of_core_without_cpus_is_not_there(on):
    for words in [], ["-e", "instructions"]:
        record("-N", *words, "true", env=on("no-e-cores"))
        assert len(attributes(HOTLENS)) == 1
    counts = hotlens("stat", "-e", "cycles", "true", env=on("no-e-cores")).stderr
    assert counts.count("cycles") == 1 and "atom" not in counts
    assert re.search(r"yes +hardware counters", hotlens("doctor", env=on("no-e-cores")).stdout)


@pytest.mark.parametrize("events, groups", [
    ("topdown-retiring", "400:400 8000:400"),
    ("topdown-retiring,r1,topdown-fe-bound,slots", "400:400 8000:400 8200:400 1:1"),
    ("slots,topdown-retiring", "400:400 8000:400"),
    ("{r1,topdown-retiring},r2", "400:400 1:400 8000:400 2:2"),
    ("{topdown-retiring,slots}", "400:400 8000:400"),
    ("topdown-retiring:u,topdown-fe-bound:k", "400:400 8000:400 400:400 8200:400"),
    ("slots,r1", "400:400 1:1")])
def test_slots_leads_the_top_down_metrics(on, events, groups):
    counts = hotlens("stat", "-e", events, "true", env=on("sapphire")).stderr
    assert "not supported" not in counts
    assert [":".join(line.split()[1:]) for line in opened()] == groups.split()


def test_top_down_metrics_are_read_at_the_samples_of_another_event(on):
    record("-N", "-i", "-e", "{cycles,topdown-retiring}:S", "true", env=on("sapphire"))
    assert hotlens("evlist", "-i", "data").stdout.startswith("slots\ncycles\ntopdown-retiring\n")


def test_big_little_before_linux_6_6_counts_by_the_aliases(on):
    counts = hotlens("stat", "-e", "cpu-cycles,instructions", "true", env=on("big-little")).stderr
    assert opened() == ["4006 11 11", "4007 11 11", "4006 8 8", "4007 8 8"]
    assert "not supported" not in counts


@pytest.mark.parametrize("name, user, words, wanted", [
    ("zen5", "1", "mem record", {"type": "4011", "config2": "0x1", "exclude_kernel": "1"}),
    ("zen5", "1", "c2c record -u", {"config2": "0x1"}),
    ("zen5", "1", "record -e cycles:pp", {"config2": "0x1", "precise_ip": "2"}),
    ("zen5", "", "record -e cycles:HP", {"exclude_guest": "1", "precise_ip": None}),
    ("zen5", "", "record -e cycles:P", {"exclude_guest": None, "precise_ip": "2"}),
    ("sapphire", "1", "c2c record", {"config": "0x8203"}),
    ("sapphire", "1", "record -b --all-user", {"exclude_hv": "1"}),
    ("arm", "1", "mem record", {"config": "0x600000001"}),
    ("power", "", "mem record", {"config": "0x34340401e0", "config1": None}),
    ("big-little", "", "record -e cycles", {"type": "0", "config": "0"}),
    ("arm", "", "record -e cs --call-graph dwarf", {"sample_regs_user": "0x1ffffffff"}),
    ("arm", "", "record -e cs -g", {}),
    ("arm", "", "record -e cs -I", {"sample_regs_intr": "0x1ffffffff"}),
    ("arm", "", "record -e cycles --call-graph dwarf", {"sample_regs_user": "0x4001ffffffff"})])
def test_ordinary_commands_start(on, name, user, words, wanted):
    hotlens(*words.split(), "-N", "-o", "data", "true", env=on(name, FAKE_USER=user))
    events = attributes(HOTLENS)
    assert {key: events[0].get(key) for key in wanted} == wanted
    assert not any("PHYS_ADDR" in event["sample_type"] for event in events)


@pytest.mark.parametrize("name, user, words, message", [
    ("zen5", "", "record -e instructions:pp", "only cycles, r76 and rc1 can be precise"),
    ("zen5", "", "mem record --ldlat 100", "from 128 to 2048"),
    ("zen5", "1", "mem record --ldlat 3000", "from 128 to 2048"),
    ("zen5", "", "record -e cycles:Hpp", "none of :G, :H and :I"),
    ("amd", "", "mem record -U", "before Linux 6.14"),
    ("power", "", "mem record --ldlat 50", "--ldlat: this CPU cannot"),
    ("sapphire", "", "record -d -e cpu/mem-loads/P", "{cpu/mem-loads-aux/,cpu/mem-loads/P}"),
    ("sapphire", "", "record -e topdown-retiring", "only counts"),
    ("sapphire", "1", "record -j any,k", "perf_event_paranoid=1"),
    ("sapphire", "1", "mem record --phys-data", "physical addresses"),
    ("arm", "", "record -e cs --user-regs=vg", "cannot")])
def test_the_true_cause_is_named(on, tmp_path, name, user, words, message):
    mock_sysfs.write(tmp_path, {"sys/kernel/perf_event_paranoid": 2, "self/status": "CapEff:\t0"})
    env = on(name, FAKE_USER=user, FAKE_PROC=str(tmp_path) if user else "/absent")
    assert message in hotlens(*words.split(), "-o", "data", "true", env=env, status=1).stderr


@pytest.mark.parametrize("capabilities", [0, 1 << 38])
def test_cap_perfmon_is_not_advised_at_debians_level_3(on, tmp_path, capabilities):
    mock_sysfs.write(tmp_path, {"sys/kernel/perf_event_paranoid": 3,
                                "self/status": f"CapEff:\t{capabilities:x}"})
    said = record("-e", "cs", "true", env=on("intel", FAKE_USER="3", FAKE_PROC=str(tmp_path)),
                  status=1).stderr
    assert "perf_event_paranoid=2" in said and "CAP_PERFMON" not in said


def test_a_cpu_that_comes_online_meanwhile_is_named(tmp_path):
    online = Path(mock_sysfs.make(tmp_path, "amd")["SYSFS_PATH"]) / "devices/system/cpu/online"
    online.write_text("0\n")
    words = ["-N", "-e", "cs:u", "sh", "-c", f"echo 0,7 >{online}"]
    assert "CPU 7 came online" in record(*words, env={"SYSFS_PATH": str(tmp_path)}).stderr
