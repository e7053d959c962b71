"""Writes what `perf record -e cs_etm//u` would have made of an execution.

usage: etm_recording.py RECORDING BINARY INSTRUCTIONS
builds and runs the binary, and repeats its trace to at least that many instructions.
"""
from __future__ import annotations

import dataclasses
import random
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from arm_execution import Execution, execute
from etm_encoder import Features, TraceUnit, format_frames

PID, PMU_TYPE, EVENT_ID, CPUS = 1000, 8, 100, 4
COMM, MMAP2, AUX, HW_ID, AUXTRACE_INFO, AUXTRACE, TIME_CONV = 3, 10, 11, 21, 70, 71, 79
FEATURE_ARCH, FEATURE_AUXTRACE = 6, 18
TRUNCATED, OVERWRITE, RAW = 1, 2, 0x100
HEADER_SIZE, ATTR_SIZE = 104, 128
SAMPLE_ID_ALL, USER_ONLY = 1 << 18, 3 << 5


@dataclass(frozen=True)
class Setup:
    features: Features = Features()
    per_cpu: bool = False
    raw: bool = False
    version: int = 1  # of the metadata; with 2 the trace ids come in records
    threads: int = 1  # each makes the whole run, at the same time as the others
    turn: int = 5000  # instructions before a thread moves to another CPU
    copies: int = 1  # of each turn's trace, in one stretch of the buffer
    flags: int = 0  # of the AUX records
    seed: int = 1
    tamper: Callable[[bytes], bytes] | None = None  # changes each turn's trace


class Recorder:
    def __init__(self, execution: Execution, setup: Setup) -> None:
        self.execution, self.setup = execution, setup
        self.records = bytearray()
        self.index = bytearray()
        self.written = [0] * CPUS
        self.time = 1000000
        self.chance = random.Random(setup.seed)
        self.data_offset = HEADER_SIZE + 8 + ATTR_SIZE + 16

    def add(self, kind: int, body: bytes, cpu: int = 0, tid: int = PID, misc: int = 0) -> None:
        body += bytes(-len(body) % 8)
        if kind < 64:
            when = struct.pack("<QQ", self.time, cpu) if self.setup.per_cpu else b""
            body += struct.pack("<II", PID, tid) + when + struct.pack("<Q", EVENT_ID)
        self.records += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def trace_id(self, cpu: int) -> int:
        return 1 + cpu if self.setup.version == 2 else 0x10 + 2 * cpu

    def add_metadata(self) -> None:
        setup, features = self.setup, self.setup.features
        config = (features.context * (0x8080 if features.ete else 0x40)
                  | features.timestamps << 11 | features.return_stack << 12)
        words = [3, setup.version, PMU_TYPE << 32 | CPUS, bool(setup.flags & OVERWRITE)]
        for cpu in range(CPUS):
            registers = [config, 0x10 + 2 * cpu, 0x28000ea1,
                         0x4100fff0 if features.ete else 0x4100f403, 0x1088, features.speculation,
                         0xcc, *[0x47705a13] * features.ete, *[1] * (setup.version == 2)]
            words += [0x0101010101010101 * (0x50 if features.ete else 0x40), cpu,
                      *[len(registers)] * (setup.version > 0), *registers]
        self.add(TIME_CONV, struct.pack("<3Q", 0, 1, 0))
        self.add(AUXTRACE_INFO, struct.pack(f"<{len(words)}Q", *words))
        for cpu in range(CPUS * (setup.version == 2)):
            sink = 7 + cpu * setup.raw
            self.add(HW_ID, struct.pack("<Q", 1 << 56 | sink << 8 | self.trace_id(cpu)), cpu)

    def add_tasks(self) -> None:
        for number in range(self.setup.threads):
            self.add(COMM, struct.pack("<II", PID, PID + number) + b"worker%d\0" % number)
        # As for a process that was already running: no time, and the file known by its inode.
        time, self.time = self.time, 0
        self.add(MMAP2, struct.pack("<II3Q8xQ8xII", PID, PID, *self.execution.text_segment(),
                                    self.execution.binary.stat().st_ino, 5, 2)
                 + bytes(self.execution.binary) + b"\0", misc=2)
        self.time = time

    def add_buffer(self, data: bytes, cpu: int, tid: int) -> None:
        setup = self.setup
        queue = cpu if setup.per_cpu else 0
        offset, size = self.written[queue], len(data) * setup.copies
        self.add(AUX, struct.pack("<3Q", offset + size * bool(setup.flags & OVERWRITE), size,
                                  setup.flags | setup.raw * RAW), cpu, tid)
        self.index += struct.pack("<QQ", self.data_offset + len(self.records), 48)
        padding = -size % 8
        self.add(AUXTRACE, struct.pack("<3Q3i", size + padding, offset, len(self.index), queue, PID,
                                       cpu if setup.per_cpu else -1))
        self.records += data * setup.copies + bytes(padding)
        self.written[queue] += size + padding

    def add_turn(self, start: int) -> None:
        setup, steps = self.setup, self.execution.steps
        end = min(start + setup.turn, len(steps))
        resume = steps[end] if end < len(steps) else dataclasses.replace(
            steps[-1], address=steps[-1].address + steps[-1].size)
        traces, began = {}, self.time + 1000
        for tid, cpu in enumerate(self.chance.sample(range(CPUS), setup.threads), PID):
            unit = TraceUnit(setup.features, tid, self.execution.arch == "aarch64", began,
                             self.chance)
            trace = unit.run(steps[start:end], resume)
            traces[cpu, tid] = setup.tamper(trace) if setup.tamper else trace
            self.time = max(self.time, unit.time + 1000)
        if setup.raw:
            for (cpu, tid), trace in traces.items():
                self.add_buffer(trace, cpu, tid)
        else:
            by_id = {self.trace_id(cpu): trace for (cpu, _), trace in traces.items()}
            self.add_buffer(format_frames(by_id, self.chance), *next(iter(traces)))

    def save(self, path: Path, machine: bytes = b"aarch64", config: int = 0,
             flags: int = SAMPLE_ID_ALL | USER_ONLY) -> None:
        fields = 1 << 16 | 3 | (0x84 if self.setup.per_cpu else 0)  # identifier, IP, TID; time, CPU
        attr = struct.pack("<II5Q", PMU_TYPE, ATTR_SIZE, config, 1, fields, 0, flags)
        features = [struct.pack("<I64s", 64, machine),
                    struct.pack("<Q", len(self.index) // 16) + self.index]
        start = self.data_offset + len(self.records) + 16 * len(features)
        with path.open("wb") as file:
            file.write(struct.pack("<8s9Q24x", b"PERFILE2", HEADER_SIZE, ATTR_SIZE + 16,
                                   HEADER_SIZE + 8, ATTR_SIZE + 16, self.data_offset,
                                   len(self.records), 0, 0,
                                   1 << FEATURE_ARCH | 1 << FEATURE_AUXTRACE))
            file.write(struct.pack(f"<Q{ATTR_SIZE}sQQ", EVENT_ID, attr, HEADER_SIZE, 8))
            file.write(self.records)
            file.write(struct.pack("<4Q", start, len(features[0]), start + len(features[0]),
                                   len(features[1])))
            file.write(b"".join(features))


def write_recording(path: Path, execution: Execution, setup: Setup = Setup()) -> Path:
    recorder = Recorder(execution, setup)
    recorder.add_metadata()
    recorder.add_tasks()
    for start in range(0, len(execution.steps), setup.turn):
        recorder.add_turn(start)
    recorder.save(path)
    return path


if __name__ == "__main__":
    long_run = execute(Path(sys.argv[2]), rounds=20)
    write_recording(Path(sys.argv[1]), long_run,
                    Setup(turn=50000, copies=int(sys.argv[3]) // len(long_run.steps) + 1))
