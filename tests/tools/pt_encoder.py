"""The packets that Intel PT hardware makes of an execution, after Intel's manual."""
from __future__ import annotations

import random
import struct
from dataclasses import dataclass

from arm_execution import Instruction

PSB, PSBEND, OVF = b"\x02\x82" * 8, b"\x02\x23", b"\x02\xf3"
TIP, PGE, PGD, FUP = 0x0d, 0x11, 0x01, 0x1d
MTC_SHIFT, CRYSTAL_RATIO = 3, 100
MTC_TICKS = CRYSTAL_RATIO << MTC_SHIFT
# Packets that say nothing of the flow. All but WAKE end in one that takes a FUP.
PEBS_BLOCK = bytes.fromhex("0243001234000000 02c80102030405 02c3880102030405060708"
                           "026381 0c11223344 02b3")
EVENT = bytes.fromhex("0253011122334455667788 0213810e")
SLEEP, WAKE = bytes.fromhex("02c22000000001000000 02220021 02e2"), bytes.fromhex("02a22201000000")


@dataclass(frozen=True)
class Features:
    compression: bool = True  # of returns
    deferral: bool = False  # of TIP packets until a TNT is full
    long_tnt: bool = False
    cycles: bool = False
    sync_period: int = 1500  # instructions
    tick_period: int = 200
    interrupt_odds: float = 0.002
    overflow_odds: float = 0
    event_odds: float = 0  # of a ptwrite, a transaction, a PEBS block and an idle period


class Encoder:
    """`parts` holds bytes, and "TSC" or "MTC" where `render` puts the time."""

    def __init__(self, features: Features, wide: bool, chance: random.Random, bias: int = 0,
                 handler: int = 0) -> None:
        self.features, self.chance, self.bias, self.handler = features, chance, bias, handler
        self.mode = b"\x99\x01" if wide else b"\x99\x02"
        self.parts: list[bytearray | str] = [bytearray()]
        self.outcomes: list[bool] = []
        self.deferred = b""
        self.returns: list[int] = []
        self.last = 0
        self.shown: list[int] = []  # the addresses that the trace shows to have run
        self.unproven: list[int] = []  # those of them since the last packet
        self.written: list[int] = []

    def flush(self) -> None:
        bits, count = 1, len(self.outcomes)
        for outcome in self.outcomes:
            bits = bits << 1 | outcome
        tnt = b"\x02\xa3" + bits.to_bytes(6, "little") if count > 6 else bytes([bits << 1])
        deferred, self.outcomes, self.deferred = self.deferred, [], b""
        self.append(b"\x53" * (self.features.cycles and count > 0) + tnt * (count > 0) + deferred)

    def append(self, data: bytes) -> None:
        assert isinstance(self.parts[-1], bytearray)
        self.parts[-1] += data

    def put(self, data: bytes) -> None:
        self.flush()
        self.append(data)

    def stamp(self, kind: str) -> None:
        self.flush()
        self.parts += [kind, bytearray()]

    def prove(self) -> None:
        self.shown += self.unproven
        self.unproven.clear()

    def address(self, opcode: int, address: int) -> bytes:
        self.prove()
        address += self.bias
        changed, self.last = address ^ self.last, address
        form, size = (1, 2) if changed < 1 << 16 else (2, 4) if changed < 1 << 32 else (3, 6)
        return bytes([form << 5 | opcode]) + address.to_bytes(8, "little")[:size]

    def synchronize(self, address: int | None) -> None:
        self.put(PSB)
        self.stamp("TSC")
        self.last, self.returns = 0, []
        self.put(b"\x02\x03\x0a\x00" + self.mode + (self.address(FUP, address) if address else b"")
                 + PSBEND)

    def outcome(self, taken: bool) -> None:
        self.prove()
        self.outcomes.append(taken)
        if len(self.outcomes) == (47 if self.features.long_tnt else 6):
            self.flush()

    def enter_kernel(self, resume: int) -> None:
        if self.handler:
            self.put(self.address(TIP, self.handler))
            self.unproven.append(self.handler)
            self.put(self.address(TIP, resume))
        else:
            self.prove()
            self.put(bytes([PGD]) + self.address(PGE, resume))

    def branch(self, step: Instruction, to: int) -> None:
        after = step.address + step.size
        if step.kind.endswith("call") and step.kind != "syscall" and to != after:
            self.returns = self.returns[-63:] + [after]
        if step.kind == "condition":
            self.outcome(to != after)
        elif step.kind == "return":
            if self.returns and self.returns.pop() == to and self.features.compression:
                self.outcome(True)
            else:
                self.put(self.address(TIP, to))
        elif step.kind.startswith("indirect") and self.features.deferral and self.outcomes:
            self.deferred += self.address(TIP, to)
        elif step.kind.startswith("indirect"):
            self.put(self.address(TIP, to))
        elif step.kind == "syscall":
            self.enter_kernel(to)

    def add_events(self, address: int) -> None:
        self.written.append(self.chance.getrandbits(64))
        self.put(b"\x02\xb2" + struct.pack("<Q", self.written[-1]) + self.address(FUP, address))
        for packets in b"\x99\x20", PEBS_BLOCK, EVENT, SLEEP:
            self.put(packets + self.address(FUP, address))
        self.put(WAKE)

    def run(self, steps: list[Instruction], resume: int) -> Encoder:
        features, odds, dropped = self.features, self.chance.random, 0
        self.synchronize(None)
        self.put(self.mode + self.address(PGE, steps[0].address))
        targets = [step.address for step in steps[1:]] + [resume]
        for number, (step, to) in enumerate(zip(steps, targets), 1):
            if dropped:
                dropped -= 1
                continue
            if odds() < features.overflow_odds and number + 50 < len(steps):
                self.put(OVF)
                self.unproven, self.returns, self.last = [], [], 0
                dropped = 20
                self.put(self.address(FUP, steps[number + dropped].address))
                continue
            if number % features.sync_period == 0:
                self.synchronize(step.address)
            elif number % features.tick_period == 0:
                self.stamp("MTC")
            if odds() < features.interrupt_odds:
                self.put(self.address(FUP, step.address))
                self.enter_kernel(step.address)
            if odds() < features.event_odds:
                self.add_events(step.address)
            self.unproven.append(step.address)
            if step.kind:
                self.branch(step, to)
        self.put(self.address(FUP, resume) + bytes([PGD]))
        return self

    def render(self, ticks: int, timed: bool) -> tuple[bytes, int]:
        """The trace from a time that is a multiple of MTC_TICKS, and the time of its end."""
        data = bytearray()
        for part in self.parts:
            if not isinstance(part, str):
                data += part
            elif timed:
                ticks += MTC_TICKS
                data += (bytes([0x59, ticks // MTC_TICKS & 255]) if part == "MTC"
                         else b"\x19" + ticks.to_bytes(7, "little") + b"\x02\x73"
                         + struct.pack("<H3x", ticks // CRYSTAL_RATIO & 0xffff))
        return bytes(data), ticks
