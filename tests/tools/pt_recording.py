"""Writes what `perf record -e intel_pt//` would have made of an execution.

usage: pt_recording.py OUTPUT BINARY INSTRUCTIONS
"""
from __future__ import annotations

import struct
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import etm_recording as file
from arm_execution import Execution
from etm_recording import CPUS, PID, PMU_TYPE
from pt_encoder import CRYSTAL_RATIO, MTC_SHIFT, MTC_TICKS, Encoder, Features
from x86_execution import disassemble, execute

MMAP, SWITCH, SWITCH_OUT, CONTEXT_SWITCH = 1, 14, 1 << 13, 1 << 26
CYC, POWER, MTC, TSC, NO_COMPRESSION = 1 << 1, 1 << 4, 1 << 9, 1 << 10, 1 << 11
KERNEL_BIAS = 0xffffffff81000000


@dataclass(frozen=True)
class Setup:
    features: Features = Features()
    per_cpu: bool = True  # with times and switch records; else per thread, with neither
    threads: int = 1  # each makes the whole run
    turn: int = 5000  # instructions before a thread moves to another CPU
    copies: int = 1  # of each turn
    kernel: bool = False  # the program stands for a kernel; the recording is a folder with kcore
    snapshot: bool = False  # each buffer repeats the end of the one before
    buffer_size: int = 1 << 20  # at most; packets are split between buffers
    flags: int = 0  # of the AUX records
    seed: int = 1
    tamper: Callable[[bytes], bytes] | None = None  # changes each turn's trace


class Recorder(file.Recorder):
    def __init__(self, execution: Execution, setup: Setup) -> None:
        super().__init__(execution, file.Setup(per_cpu=setup.per_cpu, threads=setup.threads,
                                               seed=setup.seed))
        self.wanted = setup
        self.bias = KERNEL_BIAS * setup.kernel
        self.functions = {step.function: step.address
                          for step in reversed(disassemble(execution.binary).values())}
        self.earlier = [b""] * CPUS
        self.shown: Counter[int] = Counter()  # how often the trace shows each address to have run
        self.values: list[int] = []  # of ptwrite

    def add_metadata(self) -> None:
        setup = self.wanted
        self.add(file.TIME_CONV, struct.pack("<3Q", 0, 1, 0))
        self.add(file.AUXTRACE_INFO, struct.pack(
            "<18Q", 1, PMU_TYPE, 0, 1, 0, 1, TSC, NO_COMPRESSION, 2 * setup.per_cpu, setup.snapshot,
            setup.per_cpu, MTC, 15 << 14, CRYSTAL_RATIO, 1, CYC, 10, 0))

    def add_kernel(self, folder: Path) -> None:
        start, size, offset = self.execution.text_segment()
        code = self.execution.binary.read_bytes()[offset:offset + size].ljust(size, b"\0")
        start += self.bias
        self.add(MMAP, struct.pack("<ii3Q", -1, 0, start, size, start)
                 + b"[kernel.kallsyms]_text\0", misc=1)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "kcore").write_bytes(
            struct.pack("<7s9xHHI3QI6H", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0,
                        64, 56, 1, 0, 0, 0)
            + struct.pack("<II6Q", 1, 5, 120, start, 0, size, size, 1) + code)
        symbols = {start: "_text"} | {self.bias + at: name for name, at in self.functions.items()}
        (folder / "kallsyms").write_text(
            "".join(f"{at:x} T {name}\n" for at, name in sorted(symbols.items())))
        (folder / "modules").write_text("")

    def add_buffer(self, data: bytes, cpu: int, tid: int) -> None:
        setup = self.wanted
        queue = cpu if setup.per_cpu else 0
        self.add(file.AUX, struct.pack("<3Q", self.written[queue], len(data), setup.flags),
                 cpu, tid)
        for at in range(0, len(data), setup.buffer_size):
            repeated, fresh = self.earlier[queue], data[at:at + setup.buffer_size]
            padded = repeated + fresh + bytes(-len(repeated + fresh) % 8)
            self.index += struct.pack("<QQ", self.data_offset + len(self.records), 48)
            self.add(file.AUXTRACE, struct.pack(
                "<3Q3i", len(padded), self.written[queue] - len(repeated), self.time + at, queue,
                PID, cpu if setup.per_cpu else -1))
            self.records += padded
            self.written[queue] += len(fresh)
            self.earlier[queue] = fresh[5:] * setup.snapshot

    def add_turn(self, start: int) -> None:
        setup, steps = self.wanted, self.execution.steps
        part = steps[start:start + setup.turn]
        resume = steps[start + len(part)].address if steps[start + len(part):] else (
            part[-1].address + part[-1].size)
        for tid in range(PID, PID + setup.threads):
            cpu = self.chance.randrange(CPUS)
            encoder = Encoder(setup.features, self.execution.arch == "x86_64", self.chance,
                              self.bias, self.functions["handler"] * setup.kernel).run(part, resume)
            self.shown.update({address: count * setup.copies
                               for address, count in Counter(encoder.shown).items()})
            self.values += encoder.written * setup.copies
            self.time += MTC_TICKS
            if setup.per_cpu:
                self.add(SWITCH, b"", cpu, tid)
            trace = bytearray()
            for _ in range(setup.copies):
                data, self.time = encoder.render(self.time, setup.per_cpu)
                trace += data
            self.time += 20 * MTC_TICKS
            if setup.per_cpu:
                self.add(SWITCH, b"", cpu, tid, SWITCH_OUT)
            self.add_buffer(setup.tamper(bytes(trace)) if setup.tamper else bytes(trace), cpu, tid)


def write_recording(path: Path, execution: Execution, setup: Setup = Setup()) -> Recorder:
    recorder, features = Recorder(execution, setup), setup.features
    recorder.add_metadata()
    recorder.add_tasks()
    if setup.kernel:
        recorder.add_kernel(path / "kcore_dir")
    for start in range(0, len(execution.steps), setup.turn):
        recorder.add_turn(start)
    config = ((TSC | MTC | MTC_SHIFT << 14) * setup.per_cpu | CYC * features.cycles
              | NO_COMPRESSION * (not features.compression) | POWER * (features.event_odds > 0))
    flags = file.SAMPLE_ID_ALL | CONTEXT_SWITCH | file.USER_ONLY * (not setup.kernel)
    recorder.save(path / "data" if setup.kernel else path, b"x86_64", config, flags)
    return recorder


if __name__ == "__main__":
    long_run = execute(Path(sys.argv[2]), rounds=20)
    write_recording(Path(sys.argv[1]), long_run, Setup(
        Features(sync_period=25000, tick_period=1000, interrupt_odds=0.0001), turn=50000,
        copies=int(sys.argv[3]) // len(long_run.steps) + 1))
