"""Hot-plugged CPUs, traces, uncore PMUs and libpfm4's names, by the rules of their drivers."""
import os
import re
from pathlib import Path

import pytest

import mock_sysfs
from harness import HOTLENS, hotlens
from recording_support import need_root, record
from test_record_events import attributes

pytestmark = pytest.mark.usefixtures("perf_events")


@pytest.fixture
def changed(machine, tmp_path_factory):
    """Gives the environment of a machine with these files of its PMUs added or replaced."""
    def environment(name, files):
        root = tmp_path_factory.mktemp("sysfs")
        env = {**machine(name), **mock_sysfs.make(root, name)}
        mock_sysfs.write(root / mock_sysfs.DEVICES, files)
        return env
    return environment


def on_each_tracer(files):
    return {f"cs_etm/cpu{cpu}/trcidr/{name}": value
            for cpu in range(mock_sysfs.CPUS) for name, value in files.items()}


@pytest.mark.parametrize("words", ["record -o data -N -a", "record -o data -N -C 0", "stat -a",
                                   "stat -C 0 -D 1 -r 2"])
def test_a_cpu_that_was_offline_meanwhile_is_named(machine, words):
    need_root()
    line = [*words.split(), "-e", "cs", "true"]
    said = hotlens(*line, env={**machine("amd"), "FAKE_OFFLINE": "0"}).stderr
    assert re.findall(r"CPU (\d+) went offline after (\S+) s", said) == [("0", "1.5")]
    assert "offline" not in hotlens(*line).stderr


def test_stat_names_a_cpu_that_comes_online(tmp_path):
    need_root()
    env = mock_sysfs.make(tmp_path, "amd")
    online = tmp_path / "devices/system/cpu/online"
    online.write_text("0\n")
    said = hotlens("stat", "-a", "-e", "cs", "sh", "-c", f"echo 0,7 >{online}", env=env).stderr
    assert "CPU 7 came online" in said


@pytest.mark.parametrize("name, files, terms, message", [
    ("intel", {"intel_pt/caps/ptwrite": 0}, "intel_pt/ptw/", "cannot do ptw"),
    ("intel", {"intel_pt/caps/power_event_trace": 0}, "intel_pt/pwr_evt/", "cannot do pwr_evt"),
    ("intel", {"intel_pt/caps/psb_cyc": 0}, "intel_pt/cyc/", "cannot do cyc"),
    ("intel", {"intel_pt/format/fup_on_ptw": "config:5"}, "intel_pt/fup_on_ptw/", "needs the term"),
    ("arm", on_each_tracer({"trcidr0": "0x28000e81"}), "cs_etm/branch_broadcast/",
     "cannot do branch_broadcast"),
    ("arm", on_each_tracer({"trcidr2": "0x20001088"}), "cs_etm/contextid2/", "do contextid2")])
def test_a_term_that_the_tracer_lacks_is_named(changed, name, files, terms, message):
    assert message in record("-e", terms, "true", env=changed(name, files), status=1).stderr
    assert not os.listdir()


@pytest.mark.parametrize("id0, control", [(0x28000ea1, 0x1840), (0x28000ca1, 0x840)])
def test_the_return_stack_is_recorded_only_where_there_is_one(changed, id0, control):
    record("-N", "-e", "cs_etm/retstack/u", "true",
           env=changed("arm", on_each_tracer({"trcidr0": hex(id0)})))
    words = b"".join(word.to_bytes(8, "little") for word in (control, 0x10, id0))
    assert words in Path("data").read_bytes()


def test_address_filters_make_a_list(machine):
    """The stand-in for the PMU takes no filter, so the message shows what the kernel got."""
    said = record("-e", "intel_pt//u", "--filter", "filter 0x10/8@/a", "--filter",
                  "stop 0x20/8@/a", "true", env=machine("intel"), status=1).stderr
    assert "'filter 0x10/8@/a,stop 0x20/8@/a'" in said


def test_a_trace_keeps_the_modifier_for_the_host(machine):
    record("-N", "-e", "intel_pt//uH", "true", env=machine("intel"))
    assert attributes(HOTLENS)[0]["exclude_guest"] == "1"


def test_a_level_is_not_taken_as_a_difference(changed):
    need_root()
    env = changed("intel", {"uncore_imc_0/events/heat": "event=1",
                            "uncore_imc_0/events/heat.snapshot": 1})
    said = hotlens("stat", "-a", "-x,", "-I", 10, "--interval-count", 3, "-e", "heat",
                   env={**env, "FAKE_VALUE": "1000"}).stderr
    assert [line.split(",")[1] for line in said.splitlines()] == ["1000"] * 3


def test_pmus_that_are_numbered_by_address_share_a_name(changed):
    need_root()
    env = changed("arm", {
        f"ddr_pmu_87e{n}c0000/{name}": value for n in range(2)
        for name, value in {"type": 4030 + n, "cpumask": 0, "format/event": "config:0-7"}.items()})
    said = hotlens("stat", "-a", "-e", "ddr_pmu/event=1/", "true", env=env).stderr
    assert re.findall(r"ddr_pmu_(\w+)/", said) == ["87e0c0000", "87e1c0000"]


@pytest.mark.parametrize("terms, wanted", [
    (":period=77777:precise=2", {"period": "77777", "freq": None, "precise_ip": "2"}),
    (":freq=55:u=1", {"period": "55", "freq": "1", "exclude_kernel": "1", "exclude_guest": None}),
    (":mh=1", {"exclude_guest": "1", "exclude_host": None})])
def test_libpfms_attributes_for_sampling(machine, terms, wanted):
    env = {**machine("intel"), "LIBPFM_FORCE_PMU": "skl"}
    if not hotlens("list", "vendor", env=env).stdout:
        pytest.skip("hotlens has no libpfm4")
    record("-N", "--pfm-events", f"skl::MEM_LOAD_RETIRED:L3_MISS{terms}", "true", env=env)
    (event,) = attributes(HOTLENS)
    event["period"], = (value for name, value in event.items() if "sample_freq" in name)
    assert {name: event.get(name) for name in wanted} == wanted
