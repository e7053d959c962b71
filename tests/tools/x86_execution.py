"""What an x86 program really executed: qemu's log, with objdump's reading of each instruction."""
from __future__ import annotations

import re
import subprocess
from pathlib import Path

from arm_execution import Execution, Instruction, build_and_log

KINDS = [("indirect call", r"call\w* +\*"), ("indirect jump", r"jmp\w* +\*"), ("call", "call"),
         ("jump", "jmp"), ("condition", "j"), ("return", "ret"), ("syscall", "syscall|int ")]


def disassemble(binary: Path) -> dict[int, Instruction]:
    found, function = {}, ""
    listing = subprocess.check_output(["objdump", "-dw", binary], text=True)
    for name, address, code, text in re.findall(
            r"^[0-9a-f]+ <(.*)>:|^ +([0-9a-f]+):\t([0-9a-f ]+)\t(.*)", listing, re.M):
        function = name or function
        if address:
            kind = next((kind for kind, pattern in KINDS if re.match(pattern, text)), "")
            found[int(address, 16)] = Instruction(int(address, 16), len(code.split()), False, kind,
                                                  function)
    return found


def execute(binary: Path, arch: str = "x86_64", rounds: int = 2) -> Execution:
    flags = [f"--target={arch}-linux-gnu", "-mgeneral-regs-only", "-fno-pic"]
    addresses = build_and_log(binary, arch, flags, rounds)
    code = disassemble(binary)
    return Execution(arch, binary, [code[address] for address in addresses])
