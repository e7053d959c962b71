"""What an Arm program really executed: qemu's log, with objdump's reading of each instruction."""
from __future__ import annotations

import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "data/traced.c"
TARGETS = {"aarch64": ["--target=aarch64-linux-gnu"],
           "arm": ["--target=armv7a-linux-gnueabi", "-mthumb", "-fomit-frame-pointer"]}
CONDITION = r"(\.?(eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le))?(\.[nw])?"
KINDS = [("call", rf"blx?{CONDITION} [0-9a-f]+ <"),
         ("indirect call", rf"bl[rx]{CONDITION} "),
         ("jump", rf"b{CONDITION} |[ct]bn?z "),
         ("return", rf"e?ret|bx{CONDITION} lr|(pop|ldm).*pc}}"),
         ("indirect jump", rf"b[rx]{CONDITION} |tb[bh] |(ldr|mov|add){CONDITION} pc,"),
         ("syscall", "svc"),
         ("barrier", "isb")]


@dataclass(frozen=True)
class Instruction:
    address: int
    size: int
    is_thumb: bool
    kind: str  # from KINDS, or empty
    function: str


@dataclass(frozen=True)
class Execution:
    arch: str
    binary: Path
    steps: list[Instruction]

    def text_segment(self) -> tuple[int, int, int]:
        """The address, size and file offset of the pages that hold the code."""
        data = self.binary.read_bytes()
        wide = self.arch.endswith("64")
        table, count = struct.unpack_from("<32xQ16xH" if wide else "<28xI12xH", data)
        for number in range(count):
            if wide:
                _, flags, offset, address, size = struct.unpack_from(
                    "<IIQQ8xQ", data, table + 56 * number)
            else:
                offset, address, size, flags = struct.unpack_from(
                    "<4xII4xI4xI", data, table + 32 * number)
            if flags & 1:
                return address & ~4095, (size + address % 4096 + 4095) & ~4095, offset & ~4095
        raise ValueError(f"{self.binary} has no code")


def disassemble(binary: Path) -> dict[int, Instruction]:
    found, function = {}, ""
    for line in subprocess.check_output(["objdump", "-d", binary], text=True).splitlines():
        if heading := re.match(r"[0-9a-f]+ <(.*)>:", line):
            function = heading[1]
        elif row := re.match(r" +([0-9a-f]+):\t([0-9a-f ]+)\t(.*)", line):
            text, units = row[3].replace("\t", " "), row[2].split()
            kind = next((name for name, pattern in KINDS if re.match(pattern, text)), "")
            address = int(row[1], 16)
            found[address] = Instruction(address, len("".join(units)) // 2, len(units[0]) == 4,
                                         kind, function)
    return found


def build_and_log(binary: Path, arch: str, flags: list[str], rounds: int) -> list[int]:
    """Builds tests/data/traced.c and runs it; returns the address of each instruction."""
    subprocess.run(["clang-19", *flags, "-O2", "-g", "-nostdlib", "-static", "-fuse-ld=lld",
                    f"-DROUNDS={rounds}", SOURCE, "-o", binary], check=True)
    usage = subprocess.run([f"qemu-{arch}", "-h"], capture_output=True, text=True).stdout
    single = "-one-insn-per-tb" if "one-insn-per-tb" in usage else "-singlestep"
    log = binary.with_suffix(".log")
    subprocess.run([f"qemu-{arch}", single, "-d", "exec,nochain", "-D", log, binary], check=True)
    addresses = re.findall(r"^Trace.*\[[0-9a-f]+/([0-9a-f]+)/", log.read_text(), re.M)
    log.unlink()
    return [int(address, 16) for address in addresses]


def execute(binary: Path, arch: str = "aarch64", rounds: int = 2) -> Execution:
    addresses = build_and_log(binary, arch, TARGETS[arch], rounds)
    code = disassemble(binary)
    return Execution(arch, binary, [code[address] for address in addresses])
