"""An ETMv4 and ETE trace unit and a CoreSight formatter. They share nothing with the decoder."""
from __future__ import annotations

import random
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from arm_execution import Instruction

SYNC = bytes(11) + b"\x80"
CALL, IRQ = 2, 14
LONG_PATTERNS = {"NEEE": 0xdc, "NNNN": 0xdd, "NENE": 0xde, "ENEN": 0xdf,
                 "NEEEE": 0xf5, "NNNNN": 0xd5, "NENEN": 0xd6, "ENENE": 0xd7}


@dataclass(frozen=True)
class Features:
    ete: bool = False
    context: bool = False  # the thread id, as the context id or with ETE the VMID
    timestamps: bool = False
    return_stack: bool = False
    source_addresses: bool = False
    speculation: int = 0  # the largest depth
    sync_period: int = 4096
    interrupt_odds: float = 0.001
    untraced: str | None = None  # a function that an address filter leaves out
    handler: tuple[Instruction, ...] = ()  # of exceptions, if traced; it branches only to return


def pack_atoms(atoms: str) -> bytes:
    """E is taken, N is not."""
    packets = bytearray()
    while atoms:
        run = min(len(atoms) - len(atoms.lstrip("E")), 23, len(atoms) - 1)
        pattern = next((key for key in (atoms[:5], atoms[:4]) if key in LONG_PATTERNS), None)
        if run >= 3:
            size, header = run + 1, 0xc0 | (atoms[run] == "N") << 5 | run - 3
        elif pattern:
            size, header = len(pattern), LONG_PATTERNS[pattern]
        else:
            size = min(len(atoms), 3)
            header = (0xf6, 0xd8, 0xf8)[size - 1] + sum(
                1 << bit for bit in range(size) if atoms[bit] == "E")
        packets.append(header)
        atoms = atoms[size:]
    return bytes(packets)


class TraceUnit:
    """Traces one thread in user mode, from its being scheduled in to its being scheduled out."""

    def __init__(self, features: Features, tid: int, is_64_bit: bool, time: int,
                 chance: random.Random) -> None:
        self.features, self.tid, self.is_64_bit = features, tid, is_64_bit
        self.time, self.chance = time, chance
        self.data = bytearray()
        self.atoms = ""
        self.uncommitted = 0
        self.synchronise()

    def put(self, *parts: int | bytes) -> None:
        self.data += pack_atoms(self.atoms)
        self.atoms = ""
        for part in parts:
            self.data += bytes([part]) if isinstance(part, int) else part

    def commit(self) -> None:
        if self.features.speculation and self.uncommitted:
            self.put(0x2d, min(self.uncommitted, self.features.speculation))
        self.uncommitted = 0

    def synchronise(self) -> None:
        self.commit()
        self.put(SYNC, 0x01, 0x01, 0x00)
        self.synchronised_at = len(self.data)
        self.history = [(0, False)] * 3
        self.returns: list[int] = []
        self.owes_context = True

    def timestamp(self) -> None:
        if self.features.timestamps:
            self.put(0x02, bytes(self.time >> 7 * i & 0x7f | 0x80 for i in range(8)), 0)

    def address(self, place: Instruction, *, context: bool = False, source: bool = False) -> None:
        address, thumb = entry = place.address, place.is_thumb
        low = bytes([address >> 1 & 0x7f, address >> 8 & 0xff] if thumb
                    else [address >> 2 & 0x7f, address >> 9 & 0x7f])
        upper = struct.pack("<Q", address)[2:]
        differences = address ^ self.history[0][0]
        if context:
            ids = self.features.context << (6 if self.features.ete else 7)
            self.put(0x85 + thumb, low, upper, 0x20 | self.is_64_bit << 4 | ids,
                     struct.pack("<I", self.tid) if ids else b"")
            self.owes_context = False
        elif entry in self.history:
            self.put((0xb0 if source else 0x90) + self.history.index(entry))
        elif not differences >> 17 - thumb:
            rest = [low[0] | 0x80, address >> 9 - thumb & 0xff]
            self.put((0xb4 if source else 0x95) + thumb,
                     bytes(rest) if differences >> 9 - thumb else low[0])
        else:
            self.put((0xb8 if source else 0x9d) + thumb, low, upper)
        self.history = [entry, *self.history[:2]]

    def atom(self, taken: bool) -> None:
        guess = self.chance.random() if self.features.speculation else 1
        if guess < 0.1:
            self.put(0xf6 + (not taken), 0x30)  # a wrong guess, and its correction
        else:
            self.atoms += "E" if taken else "N"
        self.uncommitted += 1
        if 0.1 <= guess < 0.2:
            self.commit()
            self.put(0xff, 0x2e, 3)  # three atoms on a wrong path, and their cancellation

    def trace_on(self, place: Instruction) -> None:
        self.put(0x04)
        self.returns = []
        self.address(place, context=True)
        self.timestamp()

    def exception(self, number: int, resume: Instruction, *, is_target: bool = False) -> None:
        self.put(0x06, number << 1 | (0x40 if is_target else 0x01))
        self.address(resume)
        self.uncommitted += 1
        self.commit()
        self.time += 100
        self.timestamp()

    def branch(self, step: Instruction, after: Instruction, skips_address: bool) -> bool:
        """Returns whether the target is still to be told."""
        taken = after.address != step.address + step.size
        if self.features.source_addresses and taken and not self.owes_context:
            self.atoms = self.atoms.rstrip("N")  # the source address implies them
            self.address(step, source=True)
        else:
            self.atom(taken or step.kind == "barrier")
        owes_address = taken and step.kind in ("indirect call", "indirect jump", "return")
        if owes_address and self.returns[-1:] == [after.address]:
            self.returns.pop()
            owes_address = False
        if taken and "call" in step.kind and self.features.return_stack and not self.owes_context:
            self.returns = [*self.returns[-7:], step.address + step.size]
        if len(self.data) - self.synchronised_at > self.features.sync_period:
            if taken and not owes_address and step.kind not in ("call", "jump"):
                return False  # the return stack must not be emptied while it holds the target
            if owes_address:
                self.address(after)
            self.synchronise()
            if self.chance.random() < 0.5:  # the context may come a branch later
                return False
        if self.owes_context or (owes_address and not skips_address):
            self.address(after, context=self.owes_context)
            return False
        return owes_address

    def run(self, steps: Sequence[Instruction], resume: Instruction) -> bytes:
        """`resume` is the instruction that follows the last step."""
        self.trace_on(steps[0])
        for number, (step, after) in enumerate(zip(steps, [*steps[1:], resume]), 1):
            self.time += 1
            if step.function == self.features.untraced:
                if after.function != step.function:
                    self.trace_on(after)
                continue
            is_last = number == len(steps)
            stops = is_last or self.chance.random() < self.features.interrupt_odds
            is_target = step.kind not in ("", "syscall") and self.branch(step, after, stops)
            if stops or step.kind == "syscall":
                self.exception(CALL if step.kind == "syscall" else IRQ, after, is_target=is_target)
                if self.features.handler and not is_last:
                    self.address(self.features.handler[0])
                    self.atom(True)
                    self.address(after, context=True)
                elif not is_last:
                    self.trace_on(after)
            elif step.kind and number % 50 == 0:
                self.timestamp()
        self.put()
        return bytes(self.data)


def format_frames(traces: dict[int, bytes], chance: random.Random) -> bytes:
    """Interleaves the bytes of each trace id in frames."""
    queue: list[tuple[int, int]] = []
    offsets = dict.fromkeys(traces, 0)
    while offsets:
        source = chance.choice(list(offsets))
        start, offsets[source] = offsets[source], offsets[source] + chance.randint(1, 40)
        queue += [(source, byte) for byte in traces[source][start:offsets[source]]]
        if offsets[source] >= len(traces[source]):
            del offsets[source]
    end, queue = len(queue), queue + [(0, 0)] * 17
    frames, at, current = bytearray(), 0, -1
    while at < end:
        extras = 0
        if len(frames) % 128 == 0:
            current = -1  # the id is told again now and then
        for pair in range(8):
            (source, byte), (next_source, next_byte) = queue[at:at + 2]
            if source != current:
                current, both, at = source, [source << 1 | 1, byte], at + (pair < 7)
            elif next_source != current and pair < 7:
                current, both, at = next_source, [next_source << 1 | 1, byte], at + 1
                extras |= 1 << pair
            else:
                both, at = [byte & 0xfe, next_byte], at + (2 if pair < 7 else 1)
                extras |= (byte & 1) << pair
            frames += bytes(both)
        frames[-1] = extras
    return bytes(frames)
