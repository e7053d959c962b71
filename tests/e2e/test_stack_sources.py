"""Stacks of generated recordings: choice of source, markers, the LBR, signal frames and faults."""
import platform
import random
import re
import struct
from types import SimpleNamespace

import pytest

from harness import DATA, hotlens, make_recording, need, run
from stack_text import read_stacks

PLAIN = 1 << 16 | 0b111 | 1 << 8
CHAIN, BRANCHES, DWARF = 1 << 5, 1 << 11, 3 << 12
CALL_STACK, HW_INDEX = 1 << 11, 1 << 17
KERNEL, USER, DEFERRED, GUEST_KERNEL, GUEST_USER = (2**64 - n for n in (128, 512, 640, 2176, 2560))
IN_KERNEL = 0xffffffff81000010
STACK = 0x7f000000


def words(values):
    return ",".join(str(value) for value in values)


def addresses(tmp_path, script, *options, form=()):
    stacks, errors = read_stacks(make_recording(tmp_path / "perf.data", script, *form), *options)
    return [[frame.address for frame in stack.frames] for stack in stacks], errors


def link(tmp_path, name, source, target, *flags):
    """A static program; its symbols, and the line that maps all of it."""
    path = tmp_path / name
    need("ld.lld", "ld.lld-19")
    run(need("clang-19", "clang"), f"--target={target}", "-O2", "-nostdlib", "-static",
        "-fuse-ld=lld", "-fno-pic", "-Wl,-z,separate-code", *flags, source, "-o", path)
    symbols = {name: int(address, 16) & ~1 for address, name in
               re.findall(r"^(\w+) \w (\w+)$", run(need("nm"), path).stdout, re.M)}
    segments = run("readelf", "-lW", path).stdout
    offset, start, size = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", segments).groups()
    return SimpleNamespace(path=path, symbols=symbols, start=int(start, 16), offset=int(offset, 16),
                           mmap=f"mmap start={start} size={size} offset={offset} path={path}\n")


ALL_SOURCES = f"""arch value=x86_64
    event fields={PLAIN | CHAIN | BRANCHES | DWARF} branch_type={CALL_STACK} regs_user={0b11 << 7}
    sample mode=1 ip={IN_KERNEL} chain={words([KERNEL, IN_KERNEL, USER, 0x10, 0x20])} \
        branches=0x30,0x8,0 regs={STACK},0x11 stack=0
    """


@pytest.mark.parametrize("option, user", [
    ([], [0x10, 0x30]), (["--call-graph", "lbr"], [0x10, 0x30]),
    (["--call-graph", "dwarf"], [0x11]),
    (["--call-graph", "fractal,0.5,callee,function,fp"], [0x10, 0x20])])
def test_one_source_follows_the_kernel_part(tmp_path, option, user):
    stacks, errors = addresses(tmp_path, ALL_SOURCES, *option)
    assert stacks == [[IN_KERNEL, *user]]
    assert "using its" not in errors


@pytest.mark.parametrize("word", ["lbr", "dwarf", "branch"])
def test_the_only_source_is_used_with_a_note(tmp_path, word):
    script = f"event fields={PLAIN | CHAIN}\nsample ip=0x10 chain={USER},0x10,0x20"
    stacks, errors = addresses(tmp_path, script, "--call-graph", word)
    assert stacks == [[0x10, 0x20]]
    assert f"({word}); using its frame-pointer chains (fp)" in errors


def test_markers_are_not_frames_and_do_not_count(tmp_path):
    script = f"""event fields={PLAIN | CHAIN}
        sample ip=1 chain={words([GUEST_KERNEL, 1, 2, GUEST_USER, 3, KERNEL, USER, 4, 5])}
        sample ip=1 chain=1,2"""
    assert addresses(tmp_path, script)[0] == [[1, 2, 3, 4, 5], [1, 2]]
    stacks, errors = addresses(tmp_path, script, "--max-stack", "4")
    assert stacks == [[1, 2, 3, 4], [1, 2]] and "doubtful" not in errors


def test_stacks_that_the_recorder_unwound_are_kept(tmp_path):
    script = f"""event fields={PLAIN | CHAIN | DWARF} flags={1 << 18 | 1 << 22} regs_user=1
        sample ip=0x10 chain={USER},0x10,0x20"""
    assert addresses(tmp_path, script)[0] == [[0x10, 0x20]]


def test_deferred_user_frames(tmp_path):
    script = f"""event fields={PLAIN | CHAIN}
        sample mode=1 ip={IN_KERNEL} chain={words([KERNEL, IN_KERNEL, DEFERRED, 77])}
        record type=22 words=77,2,0x10,0x20
        sample mode=1 ip={IN_KERNEL} chain={words([KERNEL, IN_KERNEL, DEFERRED, 78])}"""
    stacks, errors = addresses(tmp_path, script)
    assert stacks == [[IN_KERNEL, 0x10, 0x20], [IN_KERNEL]]
    assert "they never got their deferred user part" in errors


def test_a_chain_longer_than_its_record_ends_only_that_stack(tmp_path):
    script = f"event fields={PLAIN | CHAIN}\n" + "".join(
        f"sample ip={ip} chain={USER},{ip},0x20\n" for ip in (0x11, 0x12, 0x13))
    data = make_recording(tmp_path / "perf.data", script)
    data.write_bytes(data.read_bytes().replace(struct.pack("3Q", 3, USER, 0x12),
                                               struct.pack("3Q", 2**61, USER, 0x12)))
    stacks, errors = read_stacks(data)
    assert [[frame.address for frame in stack.frames] for stack in stacks] == \
        [[0x11, 0x20], [0x12, 0x20], [0x13, 0x20]]
    assert "33.3% of stacks" in errors and "they have a chain longer than their record" in errors


def test_branch_history_folds_loops(tmp_path):
    loop = [0x120, 0x100, 0, 0x108, 0x118, 0]
    script = f"""event fields={PLAIN | CHAIN | BRANCHES} branch_type=8
        sample ip=0x150 chain={USER},0x150,0x500 \
            branches={words([0x130, 0x140, 0, *loop * 5, 0x400, 0xf0, 0])}"""
    assert addresses(tmp_path, script)[0] == [[0x150, 0x500]]
    assert addresses(tmp_path, script, "--call-graph", "branch")[0] == \
        [[0x140, 0x130, 0x100, 0x120, 0x118, 0x108, 0xf0, 0x400, 0x150, 0x500]]


def lbr_script(samples, depth=4):
    """From (tid, time, calls from the outermost), as a ring of `depth` entries records them."""
    capabilities = b"".join(struct.pack("I16s", 16, text) for text in (b"branches", b"%d" % depth))
    lines = [f"feature id=28 words=1,{words(struct.unpack('10I', capabilities))}",
             f"event fields={PLAIN | CHAIN | BRANCHES} branch_type={CALL_STACK | HW_INDEX}"]
    for tid, time, calls in samples:
        entries = words(word for call in calls[::-1][:depth] for word in (call, call + 0x1000, 0))
        lines.append(f"sample tid={tid} time={time} ip=1 chain={USER},1 "
                     f"hw_index={len(calls) % depth} branches={entries}")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(5))
def test_stitching_recovers_each_threads_calls_in_any_file_order(tmp_path, seed):
    rng, calls, samples = random.Random(seed), {1: [], 2: []}, []
    for time in range(1, 60):
        tid = rng.choice([1, 2])
        calls[tid] = calls[tid] + [0x100 * time + i for i in range(rng.randint(1, 3))]
        samples.append((tid, time, calls[tid]))
    script = lbr_script(rng.sample(samples, len(samples)))
    stacks, errors = addresses(tmp_path, script, "--stitch-lbr")
    assert stacks == [[1, *calls[::-1]] for _, _, calls in samples]
    stacks, errors = addresses(tmp_path, script)
    assert stacks == [[1, *calls[::-1][:4]] for _, _, calls in samples]
    assert "fill the LBR (try --stitch-lbr" in errors


def test_stitching_needs_the_same_entry_in_the_same_slot(tmp_path):
    samples = [(1, 1, [2, 3, 4, 5]), (1, 2, [12, 13, 14, 15, 16]),
               (1, 3, [22, 23, 24, 14, 15, 16, 17])]
    assert addresses(tmp_path, lbr_script(samples), "--stitch-lbr")[0] == \
        [[1, 5, 4, 3, 2], [1, 16, 15, 14, 13], [1, 17, 16, 15, 14]]


FAULTY = {
    "sound": "",
    "loops": ".cfi_def_cfa_offset 0; .cfi_offset rip, 0",
    "stays": ".cfi_same_value rip",
    "far": ".cfi_def_cfa_offset 0x40000000",
    "below": ".cfi_offset rip, -0x10000",
    "wild": ".cfi_escape 0x0f, 2, 0x30, 0x06",
    "endless": ".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff",
    "_start": ".cfi_undefined rip",
}


@pytest.fixture
def faulty(tmp_path):
    source = tmp_path / "faulty.s"
    source.write_text("".join(
        f".globl {name}; .p2align 7; .type {name}, @function\n{name}: .cfi_startproc; {rules}\n"
        f"call *%rax; ret; .cfi_endproc; .size {name}, . - {name}\n"
        for name, rules in FAULTY.items()) +
        ".p2align 7; .type bare, @function\n"
        "bare: call *%rax; nop; ret; .size bare, . - bare\n")
    program = link(tmp_path, "faulty", source, "x86_64-linux-gnu")
    program.header = f"""arch value=x86_64
        event fields={PLAIN | CHAIN | DWARF} regs_user={0b111 << 6}
        {program.mmap}"""
    return program


@pytest.mark.parametrize("function, reason", [
    ("loops", "loop"), ("stays", "loop"), ("bare", "loop"), ("far", "lead outside"),
    ("below", "lead outside"), ("wild", "lead outside"),
    ("endless", "stop in code without usable")])
def test_a_faulty_rule_ends_only_its_stack(tmp_path, faulty, function, reason):
    after = {name: address + 2 for name, address in faulty.symbols.items()}
    sample = f"sample ip={after['sound']} regs={STACK + 16},{STACK},{after['sound']} stack="
    script = faulty.header + f"{sample}{after['_start']} count=200\n" + \
        f"{sample}{words([after[function], after[function], STACK + 16, after[function]])}\n" + \
        f"{sample}{after['_start']} count=200\n"
    stacks, errors = read_stacks(make_recording(tmp_path / "perf.data", script), "-v")
    found = [[frame.name for frame in stack.frames] for stack in stacks]
    assert found[:200] == found[201:] == [["sound", "_start"]] * 200
    assert found[200] in (["sound", function], ["sound", function, function])
    assert f"(1 of 401) are cut or doubtful: 1 {reason}" in errors


@pytest.mark.parametrize("arch, machine", [
    ("x86_64", "x86_64"), ("arm64", "aarch64"), ("armhf", "armv7l"), ("ppc64el", "ppc64le"),
    ("riscv64", "riscv64"), ("s390x", "s390x")])
def test_random_stacks_end_and_do_not_depend_on_threads(tmp_path, arch, machine):
    rng = random.Random(arch)

    def word():
        return rng.choice([0x10000 + rng.randrange(0x600, 0x1400, 2),
                           STACK + 8 * rng.randrange(-4, 70),
                           rng.choice([0, USER, KERNEL, 2**64 - 1, rng.getrandbits(64)])])

    def in_memory():
        if arch == "armhf":
            return word() % 2**32 << 32 | word() % 2**32
        return int.from_bytes(word().to_bytes(8, "big"), "little") if arch == "s390x" else word()

    script = f"""arch value={machine}
        event fields={PLAIN | CHAIN | DWARF} regs_user={2**40 - 1}
        mmap start=0x10000 size=0x2000 path={DATA / arch}/symfs/opt/shapes/shapes\n""" + "".join(
        f"sample abi={1 if arch == 'armhf' else 2} regs={words(word() for _ in range(40))} "
        f"chain={words(word() for _ in range(6))} "
        f"stack={words(in_memory() for _ in range(rng.randrange(64)))}\n" for _ in range(1000))
    data = make_recording(tmp_path / "perf.data", script, *(["swap"] if arch == "s390x" else []))
    for source in ("dwarf", "fp"):
        command = ["script", "-i", data, "--call-graph", source, "--max-stack", "100000"]
        one, many = (hotlens(*command, "--jobs", jobs) for jobs in (1, 4))
        assert (one.stdout, one.stderr) == (many.stdout, many.stderr)
        assert one.stdout.count("cpu-clock") == 1000


# Clang's, QEMU's and the kernel's name; perf's numbers of the stack pointer, link register and pc.
SIGNAL_TARGETS = {
    "x86-64": ("x86_64-linux-gnu", "x86_64", "x86_64", 7, None, 8),
    "i386": ("i386-linux-gnu", "i386", "x86_64", 7, None, 8),
    "AArch64": ("aarch64-linux-gnu", "aarch64", "aarch64", 31, 30, 32),
    "Arm": ("armv7-linux-gnueabihf", "arm", "armv7l", 13, 14, 15),
    "Thumb": ("thumbv7-linux-gnueabihf", "arm", "aarch64", 13, 14, 15),
    "RISC-V": ("riscv64-linux-gnu", "riscv64", "riscv64", 2, 1, 0),
    "s390x": ("s390x-linux-gnu", "s390x", "s390x", 15, 14, 33),
}


@pytest.mark.parametrize("with_info", [0, 4])
@pytest.mark.parametrize("name", SIGNAL_TARGETS)
def test_signal_frames_without_rules(tmp_path, name, with_info):
    target, emulator, machine, stack_number, link_number, pc_number = SIGNAL_TARGETS[name]
    order, size = "><"[name != "s390x"], 4 if emulator in ("i386", "arm") else 8
    program = link(tmp_path, "program", DATA / "signal_frame.c", target, f"-DFLAGS={with_info}",
                   "-fasynchronous-unwind-tables")
    if machine == "x86_64" and platform.machine() != machine:
        pytest.skip("x86 frames come from the real kernel")  # QEMU 7.2 misplaces an i386 trampoline
    runner = [] if machine == "x86_64" else [need(f"qemu-{emulator}")]
    dump = run(*runner, program.path, input=b"").stdout
    pointer, returns_to = struct.unpack(f"{order}2Q", dump[:16])
    stack = dump[32:] + bytes(8)

    script = f"""arch value={machine}
        event fields={PLAIN | CHAIN | DWARF} regs_user={2**34 - 1}
        {program.mmap}"""
    if name != "x86-64":
        source = tmp_path / "vdso.s"
        source.write_text(f".globl _start\n_start: .fill 128\n.byte {words(dump[16:32])}\n")
        vdso = link(tmp_path, "vdso", source, target)
        start = (returns_to & ~1) - 128
        script += f"mmap start={start} size=144 offset={vdso.offset} path={vdso.path}\n"
    registers = {link_number: returns_to, stack_number: pointer,
                 pc_number: program.symbols["handler"]}
    script += (f"sample abi={size // 4} regs={words(registers.get(i, 0) for i in range(34))} "
               f"stack={words(struct.unpack_from(f'{len(stack) // 8}Q', stack))}")
    data = make_recording(tmp_path / "perf.data", script, *(["swap"] if order == ">" else []))
    stacks, errors = read_stacks(data)
    found = [frame.name for frame in stacks[0].frames]
    assert found[:1] + found[2:] == ["handler", "system_call", "interrupted", "outer", "_start"]
    assert "doubtful" not in errors
