"""Folders that look like the sysfs of machines that are not here, for SYSFS_PATH."""
import os
from pathlib import Path

CPUS = os.cpu_count()
ALL = f"0-{CPUS - 1}"
DEVICES = "bus/event_source/devices"

INTEL_CORE = {
    "format/event": "config:0-7", "format/umask": "config:8-15", "format/edge": "config:18",
    "format/inv": "config:23", "format/cmask": "config:24-31", "format/ldlat": "config1:0-15",
    "format/offcore_rsp": "config1:0-63", "format/split": "config:32-35,40-43",
    "events/cpu-cycles": "event=0x3c", "events/instructions": "event=0xc0",
    "events/cache-misses": "event=0x2e,umask=0x41", "events/tx-start": "event=0xc9,umask=0x1",
    "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3",
    "events/mem-stores": "event=0xd0,umask=0x82", "events/needs-mask": "event=0x11,umask=?",
    "caps/max_precise": "3", "caps/branches": "32", "caps/pmu_name": "skylake",
}
INTEL_PT = {
    "format/pt": "config:0", "format/cyc": "config:1", "format/pwr_evt": "config:4",
    "format/mtc": "config:9", "format/tsc": "config:10", "format/noretcomp": "config:11",
    "format/ptw": "config:12", "format/branch": "config:13", "format/mtc_period": "config:14-17",
    "format/cyc_thresh": "config:19-22", "format/psb_period": "config:24-27",
    "caps/mtc": "1", "caps/mtc_periods": "249", "caps/psb_cyc": "1", "caps/psb_periods": "3f",
    "caps/cycle_thresholds": "3fff", "caps/topa_multiple_entries": "1",
    "max_nonturbo_ratio": "21", "tsc_art_ratio": "176:2",
}
SPE = {
    "format/ts_enable": "config:0", "format/pa_enable": "config:1", "format/jitter": "config:16",
    "format/branch_filter": "config:32", "format/load_filter": "config:33",
    "format/store_filter": "config:34", "format/event_filter": "config1:0-63",
    "format/min_latency": "config2:0-11", "format/inv_event_filter": "config3:0-63",
    "caps/min_interval": "1024", "caps/event_filter": "0x3f0aa", "cpumask": ALL,
}
ETM = {
    "format/branch_broadcast": "config:8", "format/cycacc": "config:12",
    "format/contextid": "config:14", "format/contextid1": "config:14",
    "format/contextid2": "config:15", "format/timestamp": "config:28",
    "format/retstack": "config:29", "format/sinkid": "config2:0-31", "sinks/tmc_etr0": "0xa7509f2c",
    **{f"cpu{cpu}/{name}": value for cpu in range(CPUS) for name, value in {
        "trcidr/trcidr0": "0x28000ea1", "trcidr/trcidr1": "0x4100f403", "trcidr/trcidr2": "0x488",
        "trcidr/trcidr8": "0x0", "mgmt/trcauthstatus": "0xcc", "ts_source": "1"}.items()},
}
IBS = {"format/cnt_ctl": "config:19", "format/l3missonly": "config:16"}
GOLDEN_COVE = {
    **INTEL_CORE, "events/mem-loads-aux": "event=3,umask=0x82", "events/slots": "event=0,umask=4",
    "events/topdown-retiring": "event=0,umask=0x80",
    "events/topdown-fe-bound": "event=0,umask=0x82"}
CORTEX = {"format/event": "config:0-15", "events/cpu_cycles": "event=0x11",
          "events/inst_retired": "event=0x8"}

MACHINES = {
    "sapphire": {"cpu": (4, GOLDEN_COVE)},
    "no-e-cores": {"cpu_core": (4, {**GOLDEN_COVE, "cpus": ALL}),
                   "cpu_atom": (4010, {**INTEL_CORE, "cpus": ""})},
    "big-little": {"armv8_cortex_a55": (4006, {**CORTEX, "cpus": "0"}),
                   "armv8_cortex_a76": (4007, {**CORTEX, "cpus": str(CPUS - 1)})},
    "power": {"cpu": (4, {"format/event": "config:0-63", "events/mem-loads": "event=0x34340401e0",
                          "events/mem-stores": "event=0x343c0401e0"})},
    "intel": {"cpu": (4, INTEL_CORE), "intel_pt": (4008, INTEL_PT), **{
        f"uncore_imc_{n}": (4020 + n, {
            "format/event": "config:0-7", "format/umask": "config:8-15", "cpumask": "0",
            "events/cas_count_read": "event=0x04,umask=0x03"}) for n in range(2)}},
    "hybrid": {
        "cpu_core": (4, {**INTEL_CORE, "cpus": "0", "events/mem-loads-aux": "event=3,umask=0x82"}),
        "cpu_atom": (4010, {**INTEL_CORE, "cpus": str(CPUS - 1),
                            "events/mem-loads": "event=0xd0,umask=0x5,ldlat=3"})},
    "amd": {"cpu": (4, {"format/event": "config:0-7,32-35"}), "ibs_op": (4011, IBS)},
    "zen5": {"cpu": (4, {"format/event": "config:0-7,32-35"}), "ibs_op": (4011, {
        **IBS, "format/ldlat": "config1:0-11", "format/swfilt": "config2:0", "caps/ldlat": "1"})},
    "arm": {"armv8_pmuv3_0": (4007, {"format/event": "config:0-15", "cpus": ALL}),
            "arm_spe_0": (4008, SPE), "cs_etm": (4009, ETM)},
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


def make(root, machine):
    """Builds the tree and returns the environment that selects it."""
    root = Path(root)
    pmus = {"software": (1, {}), "tracepoint": (2, {}), "breakpoint": (5, {}), **MACHINES[machine]}
    for name, (number, files) in pmus.items():
        write(root / DEVICES / name, {"type": number, **files})
    write(root / "devices/system/cpu", {
        "online": ALL, "present": ALL, "possible": ALL,
        **{f"cpu{cpu}/regs/identification/midr_el1": "0x00000000413fd0c1"
           for cpu in range(CPUS) if machine == "arm"}})
    return {"SYSFS_PATH": str(root)}
