"""usage: seeds.py BUILD FOLDER [TARGET...]

Writes small, sound inputs for each fuzz target to FOLDER/seeds/TARGET, from our own files.
"""
import dataclasses
import gzip
import io
import lzma
import os
import random
import re
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from zlib import Z_FIXED, Z_SYNC_FLUSH, compressobj

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
sys.path[:0] = [str(ROOT / "tests/tools"), str(ROOT / "tests/e2e")]
import arm_execution  # noqa: E402
import etm_encoder  # noqa: E402
import etm_recording  # noqa: E402
import mock_sysfs  # noqa: E402
import pt_encoder  # noqa: E402
import pt_recording  # noqa: E402
import x86_execution  # noqa: E402

KERNEL, USER, DEFERRED = (2**64 - n for n in (128, 512, 640))
STACK = 0x7f000000
# The kernel's name for each machine, and clang's.
MACHINES = {"x86_64": "x86_64-linux-gnu", "i686": "i386-linux-gnu", "aarch64": "aarch64-linux-gnu",
            "armv7l": "armv7a-linux-gnueabi", "riscv64": "riscv64-linux-gnu",
            "ppc64le": "powerpc64le-linux-gnu", "s390x": "s390x-linux-gnu"}
BINARY = Path("binary")


def run(*words, text=None):
    subprocess.run([str(word) for word in words], input=text, text=True, check=True)


def listed(values):
    return ",".join(map(str, values))


def link(target, *flags, source="debug/freestanding.c"):
    """A program without padding, so that most of its bytes matter."""
    run("clang-19", f"--target={target}", "-O2", "-nostdlib", "-fuse-ld=lld", "-w",
        f"-fdebug-prefix-map={DATA}=.", "-fdebug-compilation-dir=.",
        "-Wl,-z,max-page-size=16,-z,norelro,--build-id", *flags, DATA / source, "-o", BINARY)
    return BINARY.read_bytes()


def made(tools, script, *form):
    run(tools / "make_recording", "made", *form, text=script)
    return Path("made").read_bytes()


def shortened(whole, samples):
    """A recording by perf with only its first samples, and every section of its header."""
    order = "<" if whole.startswith(b"PERFILE2") else ">"
    start, size = struct.unpack_from(order + "QQ", whole, 40)
    kept, at = b"", start
    while at < start + size:
        kind, length = struct.unpack_from(order + "I2xH", whole, at)
        samples -= kind == 9
        kept += whole[at:at + length] * (kind != 9 or samples >= 0)
        at += length
    result = bytearray(whole[:start] + kept + whole[at:])
    struct.pack_into(order + "Q", result, 48, len(kept))
    for number in range(bin(int.from_bytes(whole[72:104], "little")).count("1")):
        place = start + len(kept) + 16 * number
        offset, = struct.unpack_from(order + "Q", result, place)
        struct.pack_into(order + "Q", result, place, offset - size + len(kept))
    return result


def framed(tools):
    """Copies of stacks in zstd frames. Their blocks are raw, so mutations reach the records."""
    copy = f"sample ip=0x1010 regs={STACK + 8},0x1010 stack={listed([0x1020] * 70)}\n"
    stream = made(tools, f"arch value=x86_64\nevent fields=0x13187 regs_user=0x180\n{copy * 6}",
                  "pipe")
    size = 8 + 6 * 8 + 3 * 8 + 72 * 8
    start = len(stream) - 6 * size
    for length in 2 * size, size + 40:
        parts = [stream[at:at + length] for at in range(start, len(stream), length)]
        yield stream[:start] + b"".join(
            struct.pack("<IHHIBB", 81, 0, 17 + len(part), 0xfd2fb528, 0, 0x20)
            + (len(part) << 3 | 1).to_bytes(3, "little") + part for part in parts)


def recording(tools):
    for path in DATA / "arm64/flat.data", DATA / "s390x/flat.data", DATA / "mem-group/perf.data":
        yield shortened(path.read_bytes(), 8)
    tasks = """comm pid=1 name=first\nmmap start=0x1000 size=0x3000 path=/a build_id=0123
        mmap start=0x2000 path=//anon\nfork pid=2 ppid=1\ncomm pid=2 name=next misc=0x2000
        mmap mode=1 pid=-1 start=0xffffffff81000000 size=0x1000 path=[kernel.kallsyms]_text
        ksymbol start=0xffffffffc0000000 size=64 name=bpf_a\ncgroup id=3 path=/c\nround\n"""
    others = "".join(f"record type={kind} words={listed([100, 1, 2, 0] * 4)}\n"
                     for kind in (2, 5, 6, 8, 11, 12, 13, 14, 15, 16, 18, 20, 21))
    stacks = f"""sample ip=0x1010 chain={USER},0x1010,0x2020,0x1030 count=2
        sample mode=1 ip=0xffffffffc0000004 chain={KERNEL},0xffffffffc0000004,{DEFERRED},7
        record type=22 words=7,2,0x1010,0x1020\nexit pid=2\n"""
    for form in [], ["pipe"], ["swap"], ["zstd"], ["old-zstd"], ["pipe", "swap", "zstd"]:
        yield made(tools, "arch value=x86_64\nbinary path=/a build_id=0123\nevent fields=0x101a7\n"
                   + tasks + stacks + others * (len(form) == 0), *form)
    rich = ("sample ip=0x1010 addr=0x2008 weight=9 data_src=0x1e05080142 phys_addr=64 cgroup=3 "
            "raw=0011223344556677 branches=0x1010,0x1040,0x52,0x1008,0x1010,0x31 regs=1,2 "
            f"stack=1,2 hw_index=1 chain={USER},0x1010,0x1020 values=")
    for fields, more in [(0x1e9c18f, ""), (0x109a7, "branch_type=8"), (0x135a7, "regs_user=3"),
                         (0x131a7, "regs_user=3 unwound=1"),
                         (0x109a7, "branch_type=0x20800"), (0x50197, "read_format=31 regs_intr=3")]:
        events = f"event fields={fields} {more} members=2\nevent fields={fields} {more} name=b\n"
        yield made(tools, f"arch value=x86_64\n{events}{tasks}{rich}1,2\n{rich}3,5 cpu=1\n")
    facts = struct.unpack("10I", b"event_type_info\0sched:sched_switch,2,91\0")
    turns = f"record type=14\nsample chain={USER},0x1010\nrecord type=14 misc=0x2000\n" * 3
    switches = bytearray(made(tools, f"""feature id=129 words={listed(facts)}
        event type=2 config=91 fields=0x10127 flags=0x4040000\n{tasks}{turns}"""))
    switches[73] ^= 0x30  # the section of names becomes another, since simpleperf has none
    yield switches
    yield from framed(tools)
    yield made(tools, f"""event type=1 fields=0x10327
        event name=offcpu-time type=1 config=10 fields=0x10327\n{tasks}sample ip=0x1010 period=9
        sample event=1 ip=0x1010 period=5000 chain={USER},0x1010
        record type=78 words={listed([0x5550434c48, 0, 1 << 32 | 1, 3000000, 900000, 1000])}
        record type=78 words={listed([0x4e55524c48, 0, 0, 900000000, 9000, 2000, 1000])}\n""")


def spe(tools):
    link(MACHINES["aarch64"])
    for settings in ("", "version=1 pipe=1", "rare=1 swap=1", "rare=2 midr=0xc00fac40",
                     "per_thread=1 timestamps=0 context=0", "wide=0 context=0 midr=0x480fd060"):
        run(tools / "make_spe", "made", BINARY, "bytes=900", "buffer=400", *settings.split())
        yield Path("made").read_bytes()


def flow(tools):
    timed = etm_encoder.Features(context=True, timestamps=True, return_stack=True, speculation=4)
    arm, x86 = etm_recording.Setup, pt_recording.Setup
    for execute, arch, writer, setup in [
            (arm_execution.execute, "aarch64", etm_recording, arm(timed, per_cpu=True, version=2)),
            (arm_execution.execute, "aarch64", etm_recording,
             arm(dataclasses.replace(timed, ete=True), per_cpu=True, raw=True, version=2)),
            (arm_execution.execute, "arm", etm_recording, arm()),
            (x86_execution.execute, "x86_64", pt_recording,
             x86(pt_encoder.Features(cycles=True, event_odds=0.02, interrupt_odds=0.01))),
            (x86_execution.execute, "i386", pt_recording, x86(per_cpu=False, snapshot=True))]:
        execution = execute(BINARY.absolute(), arch, rounds=1)
        run("llvm-strip-19", "-g", BINARY)
        execution = dataclasses.replace(execution, binary=BINARY, steps=execution.steps[:600])
        writer.write_recording(Path("made"), execution, dataclasses.replace(setup, turn=300))
        yield Path("made").read_bytes() + BINARY.read_bytes()


def unwind(tools):
    chance = random.Random(1)
    for machine, target in MACHINES.items():
        binary = link(target, "-O0", "-shared", "-fPIC", "-funwind-tables", "-gline-tables-only")
        order, is_wide = "big" if machine == "s390x" else "little", binary[4] == 2
        start = int.from_bytes(binary[24:32 if is_wide else 28], order) + 0x10000

        def word():
            return chance.choice([start + 4 * chance.randrange(-40, 40),
                                  STACK + 16 * chance.randrange(8)])

        def in_memory():
            value = word() if is_wide else word() << 32 | word()
            return int.from_bytes(value.to_bytes(8, order), "little")

        script = f"""arch value={machine}\nevent fields=0x13127 regs_user={2**34 - 1}
            mmap start=0x10000 size=0x4000 path=/binary\n""" + "".join(
            f"sample ip={start} abi={1 + is_wide} regs={listed(word() for _ in range(34))} "
            f"chain={USER},{start},{word()} stack={listed(in_memory() for _ in range(24))}\n"
            for _ in range(4))
        yield made(tools, script, *["swap"] * (order == "big")) + binary


def bundle(tools):
    binary = link(MACHINES["x86_64"], "-gline-tables-only", "-shared", "-fPIC")
    start = int.from_bytes(binary[24:32], "little") + 0x10000
    Path("tmp").mkdir(exist_ok=True)
    Path("tmp/perf-1.map").write_text("2000 10 compiled\n")
    Path("kallsyms").write_bytes(next(kallsyms(tools)))
    made(tools, f"""arch value=x86_64\nmmap start=0x10000 size=0x4000 path=/binary
        mmap mode=1 pid=-1 start=0xffffffff81000000 size=0x1000 path=[kernel.kallsyms]_text
        mmap start=0x2000 path=//anon\nsample ip={start}\nsample ip=0x2000
        sample mode=1 ip=0xffffffff81000010""")
    run(tools.parent / "hotlens", "bundle", "-q", "-i", "made", "--symfs", ".", "--prefix", DATA,
        "--kallsyms", "kallsyms", "-o", "made.tar.zst")
    run("zstd", "-qdf", "made.tar.zst")
    stream = io.BytesIO()
    with tarfile.open("made.tar") as old, tarfile.open(fileobj=stream, mode="w") as new:
        for member in old:
            content = old.extractfile(member).read()
            if member.name.endswith("manifest.tsv"):  # the target takes every checksum for 0
                content = re.sub(rb"(\t\d+\t|# checksum )[0-9a-f]{8}\b", rb"\g<1>00000000",
                                 content)
            new.addfile(member, io.BytesIO(content))
    plain = stream.getvalue().rstrip(b"\0") + bytes(1536)
    yield plain
    yield subprocess.check_output(["zstd", "-c"], input=plain)


def elf(tools):
    for machine, target in MACHINES.items():
        binary = link(target, "-shared", "-fPIC", "-funwind-tables", "-DROUNDS=1",
                      source="traced.c" if machine in ("x86_64", "aarch64", "armv7l")
                      else "debug/freestanding.c")
        yield binary
    run("llvm-objcopy-19", "--strip-sections", DATA / "x86_64/symfs/opt/shapes/shapes", BINARY)
    yield BINARY.read_bytes()
    yield gzip.compress(binary, mtime=0)
    yield lzma.compress(binary)
    yield link(MACHINES["x86_64"], "-c", "-xc++")
    yield link(MACHINES["aarch64"], "-g", "-fno-unwind-tables", "-fno-asynchronous-unwind-tables")
    for arch in "x86_64", "armhf":
        run("llvm-strip-19", DATA / arch / "symfs/opt/shapes/shapes", "-o", BINARY)
        yield BINARY.read_bytes()
    if os.uname().machine in ("x86_64", "aarch64"):
        run("gcc", "-O2", "-g", "-shared", "-fPIC", "-nostdlib", f"-fdebug-prefix-map={DATA}=.",
            "-Wa,--gsframe", "-Wl,-z,noseparate-code,-z,norelro", DATA / "debug/freestanding.c",
            "-o", BINARY)
        run("objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", BINARY)
        yield BINARY.read_bytes()


def zlib(tools):
    text = b"".join(path.read_bytes() for path in sorted((DATA / "debug").glob("*.c")))
    content = (text * 40)[:40000]
    for level, strategy, size in (6, 0, 40000), (9, Z_FIXED, 9000), (0, 0, 5000):
        packer = compressobj(level, memLevel=2, strategy=strategy)
        yield (size.to_bytes(2, "little") + packer.compress(content[:size // 2])
               + packer.flush(Z_SYNC_FLUSH) + packer.compress(content[size // 2:size])
               + packer.flush())


def dwarf(tools):
    for machine, *flags in [("x86_64", "-gdwarf-5"), ("x86_64", "-gdwarf-4", "-gz=zlib"),
                            ("i686", "-gdwarf-2", "-O0"), ("s390x", "-gdwarf-5", "-gdwarf64"),
                            ("aarch64", "-g", "-c"), ("riscv64", "-g", "-c"),
                            ("x86_64", "-g", "-gsplit-dwarf=single", "-c"),
                            ("x86_64", "-gdwarf-4", "-xc++", "-fdebug-types-section")]:
        yield link(MACHINES[machine], *flags)
    for source in "objects.c", "freestanding.c":
        run("gcc", "-O2", "-g", "-shared", "-fPIC", "-nostdlib", f"-fdebug-prefix-map={DATA}=.",
            "-Wl,-z,noseparate-code,-z,norelro", DATA / "debug" / source, "-o", BINARY)
        yield BINARY.read_bytes()
    companion = Path("binary.dwp")
    for version in "-gdwarf-4", "-gdwarf-5":
        Path("split.o").write_bytes(link(MACHINES["x86_64"], version, "-gsplit-dwarf=single", "-c"))
        run("llvm-dwp-19", "split.o", "-o", companion)
        run("ld.lld-19", "-n", "split.o", "-o", BINARY)
        yield BINARY.read_bytes() + companion.read_bytes()
    Path("twin").write_bytes(link(MACHINES["x86_64"], "-gdwarf-4"))
    run("dwz", "-m", companion, BINARY, "twin")
    yield BINARY.read_bytes() + companion.read_bytes()
    run("llvm-objcopy-19", "--only-keep-debug", "twin", companion)
    link(MACHINES["x86_64"], "-gdwarf-4")
    run("llvm-objcopy-19", "--strip-all", f"--add-gnu-debuglink={companion}", BINARY)
    yield BINARY.read_bytes() + companion.read_bytes()


def go(tools):
    """One function with an inlined call, in each layout of .gopclntab."""
    for magic, release in (0xfffffffa, 16), (0xfffffff0, 18), (0xfffffff1, 20):
        field, text = (".quad", "0") if release == 16 else (".long", "_start")
        Path("go.s").write_text(f""".globl _start; _start: .fill 16, 1, 0x90; end:
            .section .gopclntab, "aw"; .balign 8
            table: .long {magic}; .byte 0, 0, 1, 8; .quad 1, 1{", 0" * (release > 16)}
            .quad names - table, units - table, files - table, steps - table, list - table
            names: .asciz "main.main", "rotate"; .byte 0; units: .long 0; files: .asciz "a.go"
            steps: .byte 0,  2, 4, 32, 12, 0,  2, 16, 0,  20, 8, 3, 8, 0,  0, 4, 2, 8, 1, 4, 0
            .balign 8; list: {field} _start - {text}, record - list, end - {text}, 0
            record: {field} _start - {text}; .long 0, 0, 0, 1, 6, 9, 3, 0{", 9" * (release == 20)}
            .byte 0, 0, 0, 4; .long 0, 0, 14
            {".balign 8; .quad 0, 0, 0, calls" if release == 16 else ".long -1, -1, -1, 0"}
            calls: .long 0, {"10, 1, 9" if release == 20 else "0, 9, 10, 1"}
            .section .noptrdata, "aw"; .quad table, names; .fill 20, 8; .quad _start
            .fill 15, 8; .quad calls, 0, calls\n""")
        for flags in ["-static"], ["-pie"]:
            yield link(MACHINES["x86_64"], "-s", *flags, source=Path("go.s").absolute())


def kallsyms(tools):
    text = ("0000000000001000 D per_cpu\nffffffff81000000 T _text\nffffffff81000000 T _stext\n"
            "ffffffff81000100 W weak\nffffffff81000080 t .Llabel\nffffffff81000200 T _etext\n"
            "ffffffffc0000000 t zram_read\t[zram]\nffffffffc0000100 d table\t[zram]\n"
            "ffffffffc0010000 t bpf_prog_1\t[bpf]\n")
    yield text.encode()
    yield text.replace("ffffffff", "").replace("\n", "\r\n").encode()


def jit(tools):
    yield b"10000 100 first\n0x10080 20 LazyCompile:~inner app.js:3\r\n10000 80 _ZN1a1bEv\nbad\n"
    yield b"10000 100 La/B;run([ILa/C;)V\n"
    for order, machine in ("<", 62), (">", 183):
        def entry(kind, layout, *fields, tail=b""):
            body = struct.pack(order + layout, *fields) + tail
            return struct.pack(order + "IIQ", kind, 16 + len(body), 0) + body

        yield (struct.pack(order + "6IQQ", 0x4A695444, 1, 40, machine, 0, 1, 0, 0) +
               entry(2, "QQQII", 0x1000, 1, 0x1000, 42, 0, tail=b"app.js\0") +
               entry(4, "3Q II4s4s4s4s IIiI8s", 48, 0, 0, 20, 0, b"\1zR", b"\1\x78\x10\1",
                     b"\x1b\x0c\7\x08", b"\x90\1", 20, 28, -40, 8, b"\0\x41\x0e\x10") +
               entry(0, "IIQQQQ", 1, 1, 0x1000, 0x1000, 8, 7, tail=b"f\0" + b"\x90\xeb\0\xc3" * 2) +
               entry(1, "IIQQQQQ", 1, 1, 0, 0x1000, 0x1100, 8, 7) + entry(3, ""))


def events(tools):
    yield from (text.encode() for text in [
        "cycles:uppp,instructions:k", "{cpu-clock,faults/period=3/}:S", "r1a8:H", "duration_time",
        "cpu/event=0x3c,umask=1,inv,name='a,b',call-graph=dwarf,stack-size=64/P", "mem:0x10/8:rw",
        "cpu/mem-loads,ldlat=30/,cpu/needs-mask,umask=2/", "L1-dcache-load-misses", "sched:sched_*",
        "intel_pt/cyc,mtc_period=3/u", "uncore_imc/cas_count_read/", "dwarf,4096", "any_call,u",
        "i100usg16l8e-os5", '[report]\n\tsort-order = "a\\tb" ; why\n[a "b"]\nc\n'])


def control(tools):
    yield b"enable\ndisable\0ping\r\n\n evlist -v\nsnapshot\nstop"
    yield b"enable cycles\ndisable\tfaults\nenable " + b"x" * 300 + b" stop\nother\n"


def remarks(tools):
    yield (b"--- !Missed\nPass: inline\nDebugLoc: { File: 'a b.c', Line: 9, Column: 7 }\nArgs:\n"
           b"  - Callee: g\n  - String: ' not inlined into ''f'' because it is large'\n...\n"
           b"--- !Analysis\nPass: loop-vectorize\nDebugLoc: { File: a.c,\n Line: 3 }\nArgs:\n"
           b'  - String: "loop not vectorized: no"\n...\n')
    yield (b'[{"format": "1"}, [], [{"location": {"line": 9, "file": "a\\"}.c"}, "message": '
           b'["  not inlinable: ", {"symtab_node": "g/0"}, ", too large\\n"]}, {"message": '
           b'["not vectorized: ", {"stmt": "x"}], "location": {"file": "a.c", "line": 3}}]]')


TARGETS = [recording, spe, flow, unwind, bundle, elf, dwarf, go, kallsyms, jit, events,
           control, remarks, zlib]


def write_seeds(tools, folder, names):
    mock_sysfs.make(folder / "sysfs", "intel")
    for make in (make for make in TARGETS if make.__name__ in names or not names):
        target = folder / "seeds" / make.__name__
        target.mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(make(tools)):
            (target / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    build, output = (Path(word).resolve() for word in sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_seeds(build / "tests", output, sys.argv[3:])
