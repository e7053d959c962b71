"""Each rule of `why`, on loops in assembly with generated samples."""
import gzip
import random
import re

import pytest

from documents import document
from harness import build, hotlens, make_recording, need, run, shapes

BASE, HEAP, INTERVAL = 0x400000, 1 << 32, 250000
USER, KERNEL = 2**64 - 512, 2**64 - 128
X86 = "ax bx cx dx si di bp sp ip flags cs ss r8 r9 r10 r11 r12 r13 r14 r15".split()
REGISTERS = {"x86_64": (0xff0fff, X86), "aarch64": (2**33 - 1, [f"x{n}" for n in range(33)])}
CLOCK = f"event name=cpu-clock type=1 config=0 period={INTERVAL}"
AMD = "feature id=9 words=20,0x68747541,0x69746e65,0x444d4163,0x2c36322c,0x312c32\n"


def assemble(folder, body, arch="x86_64"):
    """Gives the library, and the address of each sample; `@N` after an instruction gives it N."""
    lines = [line.partition("@") for line in body.split(";")]
    text = "".join(f"at{number}: {line[0]}\n" for number, line in enumerate(lines))
    source, binary = folder / "f.s", folder / "f.so"
    source.write_text(f".globl f\n.type f,%function\nf:\n{text}ret\n.size f,.-f\n")
    if arch == "x86_64" and run("uname", "-m").stdout.strip() != arch:
        pytest.skip("gcc does not assemble x86-64 here")
    compiler = ["gcc"] if arch == "x86_64" else [
        need("clang-19"), "--target=aarch64-linux-gnu", "-march=armv8.2-a", "-fuse-ld=lld",
        "-Wl,-z,separate-code"]
    run(*compiler, "-shared", "-nostdlib", "-Wl,-z,noexecstack", source, "-o", binary)
    symbols = symbols_of(binary)
    samples = [symbols[f"at{number}"] for number, line in enumerate(lines)
               for _ in range(int(line[2] or 0))]
    random.Random(1).shuffle(samples)
    return binary, samples


def symbols_of(binary):
    return {name: int(at, 16)
            for at, name in re.findall(r"^(\w+) . (\S+)$", run(need("nm"), binary).stdout, re.M)}


def mapped(binary):
    return f"mmap pid=1 start={BASE} size=0x100000 offset=0 path={binary}\n"


def sampled_loop(folder, body, registers, arch="x86_64"):
    """`registers` gives some of their values by the sample's number; with None there are none."""
    binary, samples = assemble(folder, body, arch)
    mask, names = REGISTERS[arch]
    script = f"arch value={arch}\n{AMD}{CLOCK}"
    script += f" fields=0x11187 regs_user={mask}\n" if registers else "\n"
    script += mapped(binary)
    for number, address in enumerate(samples):
        script += f"sample ip={BASE + address} period={INTERVAL} time={(number + 1) * INTERVAL}"
        if registers:
            values = registers(number)
            script += " regs=" + ",".join(str(int(values.get(name, 0))) for name in names)
        script += "\n"
    return make_recording(folder / "data", script)


def counting(name, nanoseconds, step, **others):
    """A counter that gains its step in that time. Other values may be functions."""
    return lambda number: {name: HEAP + int(number * INTERVAL / nanoseconds) * step,
                           **{key: value() if callable(value) else value
                              for key, value in others.items()}}


def anywhere(size):
    generator = random.Random(2)
    return lambda: HEAP + generator.randrange(size)


def first(data, *more):
    return document("why", "-i", data, *more)["findings"][0]


END = ";cmp %rsi,%rdi;jne 1b"
CHASE = "1: mov (%rax),%rax;add $1,%rdi @200" + END
STRIDE = "1: add (%rdi),%rax;add %rdx,%rdi @200" + END
SUM = "1: addsd (%rdi),%xmm0;add $8,%rdi @200" + END
COIN = "1: movzbl (%rdi),%eax;test %al,%al @40;jns 2f;mov %al,(%rdx,%rcx);inc %rcx @80;" \
       "2: inc %rdi;cmp %rsi,%rdi @80;jne 1b"
VECTOR = "1: movups (%rdi),%xmm0;mulps %xmm1,%xmm0 @60;movups %xmm0,(%rdi) @60;" \
         "add $16,%rdi @80" + END
ARM_END = ";cmp x0,x1;b.ne 1b"

# The rule, the loop, its registers, and a part of the evidence.
X86_LOOPS = [
    ("unoptimized", "push %rbp;mov %rsp,%rbp;1: mov -8(%rbp),%rax;add %rax,-16(%rbp) @200;"
     "addq $1,-8(%rbp);cmpq $99,-8(%rbp);jne 1b;pop %rbp", None, "on the stack"),
    ("atomic-instructions", "1: lock add %rax,(%rdx);add $8,%rdi @200" + END, None, "100%"),
    ("chase", CHASE, counting("di", 80, 1, ax=anywhere(1 << 26)), "80 ns an iteration, measured"),
    ("chain", CHASE, counting("di", 1.5, 1, ax=anywhere(1 << 14)), "5 cycles"),
    ("undecided", CHASE, None, "wait for the load"),
    ("stride", STRIDE, counting("di", 9, 16384, dx=16384), "steps 16384 bytes"),
    ("scatter", "1: mov (%rdi),%rcx;add (%rcx),%rax;add $8,%rdi @200" + END,
     counting("di", 9, 8, cx=anywhere(1 << 26)), "computed addresses"),
    ("stream", VECTOR, counting("di", 4, 16), "steps 16 bytes"),
    ("divide", "1: mov (%rdi),%rax;xor %edx,%edx;div %rcx;add $8,%rdi @200" + END, None,
     "never changes"),
    ("divide", "1: mov %r8d,%eax;cltd;idiv %ecx @140;test %edx,%edx;je 2f @60;inc %rdi" + END
     + ";2: nop", None, "70%"),
    ("divide", "1: sqrtsd (%rdi),%xmm0;add $8,%rdi @200" + END, None, "root"),
    ("branch-landings", COIN, counting("di", 4, 1, dx=anywhere(1)), "both ways"),
    ("at-pace", COIN, counting("di", 0.5, 1), "0.50 ns"),
    ("chain", SUM, counting("di", 1, 8), "3 cycles for a chain of 1 instruction at"),
    ("chain", "1: movsd -8(%rdi),%xmm0;mulsd %xmm1,%xmm0;movsd %xmm0,(%rdi) @200;add $8,%rdi" + END,
     counting("di", 3, 8), "through memory"),
    ("undecided", "1: addsd %xmm1,%xmm0;add $8,%rdi @200" + END, counting("di", 40, 8), "40 ns"),
    ("short", SUM, lambda number: {"di": 8 * (number % 4), "si": 32}, "about 5 iterations"),
    ("scalar", "1: add (%rdi),%eax;add $4,%rdi @200" + END, counting("di", 0.3, 4), "4 bytes"),
    ("scalar", "1: add (%rdi),%eax;mov %eax,(%rdx) @200;add $4,%rdi" + END, counting("di", 0.3, 4),
     "4 bytes"),
    ("at-pace", "1: add (%rdi),%eax;mov %eax,(%rdi) @200;add $4,%rdi" + END, counting("di", 0.3, 4),
     "0.30 ns"),
    ("at-pace", "1: mov (%rdi),%eax;cmp %ecx,%eax;cmovle %eax,%ecx;mov %ecx,(%rdi) @200;add $4,%rdi"
     + END, counting("di", 0.6, 4), "0.60 ns"),
    ("narrow", "1: vmulps (%rdi),%xmm1,%xmm0;vmovups %xmm0,(%rdi) @90;add $16,%rdi @90" + END,
     counting("di", 0.3, 16), "allow 32"),
    ("vectorized", VECTOR, counting("di", 0.4, 16), "could take 32"),
]

ARM_LOOPS = [
    ("atomic-instructions", "1: ldadd x2,x3,[x4];add x0,x0,1 @200" + ARM_END, None, "100%"),
    ("atomic-instructions", "1: ldxr x2,[x4] @100;add x2,x2,1;stxr w3,x2,[x4] @99;cbnz w3,1b", None,
     "100%"),
    ("chase", "1: ldr x2,[x2,8] @200;add x0,x0,1" + ARM_END,
     counting("x0", 80, 1, x2=anywhere(1 << 26)), "80 ns"),
    ("stride", "1: ldr w2,[x0] @200;add x0,x0,x3;add w4,w4,w2" + ARM_END,
     counting("x0", 9, 8192, x3=8192), "steps 8192 bytes"),
    ("scatter", "1: ldr w2,[x0],4;ldr x3,[x5,x2,lsl 3] @200;add x4,x4,x3" + ARM_END,
     counting("x0", 9, 4, x2=anywhere(1 << 24)), "computed"),
    ("divide", "1: ldr x2,[x0],8;udiv x3,x2,x4;msub x2,x3,x4,x2 @200" + ARM_END, None, "never"),
    ("divide", "1: ldr d0,[x0],8;fsqrt d0,d0 @200" + ARM_END, None, "root"),
    ("branch-landings", "1: ldrb w2,[x0],1;tbz w2,7,2f;strb w2,[x3],1 @90;add x4,x4,1;"
     "2: cmp x0,x1 @110;b.ne 1b", counting("x0", 4, 1), "both ways"),
    ("chain", "1: ldr s1,[x0],4;fmadd s0,s0,s2,s1 @200" + ARM_END, counting("x0", 1.2, 4), "4 cyc"),
    ("chain", "1: ldr q1,[x0],16;fmla v0.4s,v1.4s,v2.4s @200" + ARM_END, counting("x0", 1.2, 16),
     "4 cycles"),
    ("scalar", "1: ldr s1,[x2,x0,lsl 2];fmul s1,s1,s2 @99;str s1,[x3,x0,lsl 2] @99;add x0,x0,1"
     + ARM_END, counting("x0", 0.4, 1), "4 bytes"),
    ("vectorized", "1: ldp q0,q1,[x0];fadd v0.4s,v0.4s,v1.4s @99;str q0,[x0],32 @99" + ARM_END,
     counting("x0", 0.4, 32), "16 bytes"),
]


@pytest.mark.parametrize("arch, rule, body, registers, words", [
    pytest.param(arch, *loop, id=f"{arch}-{loop[0]}")
    for arch, loops in [("x86_64", X86_LOOPS), ("aarch64", ARM_LOOPS)] for loop in loops])
def test_a_loop_gets_its_rule(tmp_path, arch, rule, body, registers, words):
    finding = first(sampled_loop(tmp_path, body, registers, arch))
    assert finding["rule"] == rule
    assert words in " ".join(finding["evidence"])


def test_a_short_loop_is_timed_by_its_trips_and_an_outer_counter(tmp_path):
    generator = random.Random(3)

    def registers(number):
        return {"di": HEAP + 8 * generator.randrange(1000), "si": HEAP + 8000,
                "bx": 3 * (number * 250 + generator.randrange(3))}
    finding = first(sampled_loop(tmp_path, SUM.replace("200", "900"), registers))
    assert finding["trips"] == pytest.approx(1000, rel=0.06)
    assert finding["iteration_ns"] == pytest.approx(1, rel=0.06)
    assert "inferred" in finding["evidence"][0]


@pytest.mark.parametrize("nanoseconds", [1, 200])
def test_a_register_that_counts_faster_than_the_loop_can_run_times_nothing(tmp_path, nanoseconds):
    generator = random.Random(3)

    def registers(number):
        return {"di": HEAP + 8 * generator.randrange(1000), "si": HEAP + 8000,
                "bx": number * INTERVAL // nanoseconds + generator.randrange(3)}
    finding = first(sampled_loop(tmp_path, SUM, registers))
    assert (finding["rule"], finding["iteration_ns"]) == ("chain", None)


def test_a_counter_that_starts_again_between_samples_times_nothing(tmp_path):
    finding = first(sampled_loop(tmp_path, SUM, lambda at: {"di": at * 800, "bx": at % 7}))
    assert (finding["iteration_ns"], finding["likely"]) == (None, True)


def test_a_long_recording_is_timed_from_stretches_alike_on_any_threads(tmp_path):
    data = sampled_loop(tmp_path, SUM.replace("200", "17000"), counting("di", 1, 8))
    assert first(data, "--jobs", 1) == first(data, "--jobs", 3)
    assert first(data)["iteration_ns"] == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("missed, cause", [(50, "branches"), (0, "unknown")])
def test_branch_stacks_decide_on_branches(tmp_path, missed, cause):
    binary, samples = assemble(tmp_path, COIN)
    at = {name: BASE + address for name, address in symbols_of(binary).items()}
    script = "event name=cycles fields=0x10987 branch_type=8\n" + mapped(binary)
    for number, address in enumerate(samples):
        flags = 1 if number % 100 < missed else 2
        script += (f"sample ip={BASE + address} branches={at['at7']},{at['at0']},2,"
                   f"{at['at2']},{at['at5']},{flags},{at['at7']},{at['at0']},2\n")
    finding = first(make_recording(tmp_path / "data", script))
    assert finding["cause"] == cause
    assert ("in 50% of its records" in str(finding["evidence"])) == bool(missed)


def test_memory_samples_give_the_level(tmp_path):
    binary, samples = assemble(tmp_path, CHASE)
    from_memory = 0x2 | (0x2 | 0x80) << 5  # a load that hit local RAM
    data = make_recording(tmp_path / "data", f"""{CLOCK}
        event name=mem-loads type=4 config=0x1cd fields=0x1c18f\n{mapped(binary)}
        sample ip={BASE + samples[0]} count=200
        sample event=1 ip={BASE + symbols_of(binary)['at0']} addr={HEAP} weight=300 count=50 \
            data_src={from_memory}""")
    finding = first(data)
    assert finding["rule"] == "chase"
    assert re.search("100% of its sampled loads came from .*RAM", str(finding["evidence"]))


def test_what_a_recording_lacks_is_named(tmp_path):
    text = hotlens("why", "-i", sampled_loop(tmp_path, SUM, None)).stdout
    assert "the loop in f probably waits for its previous iteration" in text
    for words in ("no call stacks", "no registers", "no source lines"):
        assert words in text


def test_annotate_shows_the_finding_at_its_loop_and_marks_the_chain(tmp_path):
    data = sampled_loop(tmp_path, SUM, counting("di", 1, 8))
    text = hotlens("annotate", "-i", data, "--explain", "f").stdout
    assert re.search(r"loop \S+: waits for its previous iteration \(1\.0 ns each\)", text)
    assert re.findall(r"(\w+) +\S+ +//.*cause: dependency", text) == ["addsd"]


@pytest.mark.parametrize("arch", ["arm64", "armhf", "ppc64el", "riscv64", "s390x"])
def test_every_architecture_gets_an_answer(arch):
    assert document("why", *shapes(arch))["findings"]


CALLER = """#include <stdlib.h>
#define APART __attribute__((noinline))
APART int helper(int x) { return x * 3; }
APART void add(int *a, int *b, int n) {
    for (int i = 0; i < n; i++)
        a[i] += b[b[i]] + helper(i);
}
APART float sum(float *v, int n) {
    float s = 0;
    for (int i = 0; i < n; i++)
        s += v[i];
    return s;
}
void *work(int n) { return (char *)malloc(n) + 1; }
"""


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caller")
    (folder / "caller.c").write_text(CALLER)
    (folder / "libc.c").write_text("".join(
        f"int {name}(void) {{ return {number}; }}\n" for number, name in
        enumerate(["malloc", "_int_free", "pthread_mutex_lock", "__memmove_avx_erms", "write"])))
    (folder / "kallsyms").write_text(
        "ffffffff81000000 T _text\nffffffff81001000 T do_syscall_64\n"
        "ffffffff81002000 T exc_page_fault\nffffffff81003000 T schedule\n"
        "ffffffff81004000 T _etext\n")
    return (build(folder / "caller.c", folder / "caller.so", "-shared", "-fPIC"),
            build(folder / "libc.c", folder / "libc.so.6", "-shared", "-w", "-fno-builtin"))


def called(caller, folder, in_kernel, in_library, waits=0):
    binary, library = caller
    text = run(need("objdump"), "-d", "--disassemble=work", binary).stdout
    site = BASE + int(re.search(r"\t(?:call|bl)\s.*\n +(\w+):", text)[1], 16)
    frames = [KERNEL, 0xffffffff81000010 + in_kernel] if in_kernel else []
    frames += [USER, *(2 * BASE + symbols_of(library)[name] + 1 for name in in_library), site]
    chain = ",".join(map(str, frames))
    sample = f"sample ip={frames[1]} mode={1 if in_kernel else 2} chain={chain}"
    waited = f"{sample} event=1 period={waits}" if waits else ""
    return ["--kallsyms", binary.with_name("kallsyms"), "-i", make_recording(folder / "data", f"""
        {CLOCK} fields=0x101a7\nevent name=offcpu-time type=1 config=10 fields=0x101a7
        {mapped(binary)}
        mmap pid=1 start={2 * BASE} size=0x100000 offset=0 path={library}
        mmap pid=-1 start=0xffffffff81000000 size=0x4000 offset=0xffffffff81000000 mode=1 \
            path=[kernel.kallsyms]_text
        {sample} period=1 count=200\n{waited}""")]


@pytest.mark.parametrize("in_kernel, in_library, rule, callee", [
    (0, ["_int_free", "malloc"], "allocation", None),
    (0x1000, ["write", "malloc"], "allocation", None),
    (0, ["pthread_mutex_lock"], "locks", None),
    (0, ["__memmove_avx_erms"], "library-call", "memmove"),
    (0x1000, ["write"], "system-call", "write"),
    (0x2000, ["malloc"], "page-faults", None),
    (0x3000, ["write"], "kernel", None)])
def test_a_cost_is_summed_at_the_users_call(caller, tmp_path, in_kernel, in_library, rule, callee):
    options = called(caller, tmp_path, in_kernel, in_library)
    finding, = document("why", *options)["findings"]
    assert (finding["rule"], finding["callee"], finding["percent"]) == (rule, callee, 100)
    assert (finding["function"], finding["position"]["line"]) == ("work", 14)
    assert re.fullmatch(r"\S+/caller.c:14:\d+: note: 100% of CPU time: .* \[[a-z-]+\]\n",
                        hotlens("why", "--format", "gcc", *options).stdout)
    assert document("why", "work", *options)["findings"] == [finding]
    assert not document("why", "helper", *options)["findings"]


def test_a_flat_profile_and_missing_code_are_called_so(tmp_path):
    (tmp_path / "many.c").write_text("".join(f"int f{n}() {{ return {n}; }}\n" for n in range(30)))
    binary = build(tmp_path / "many.c", tmp_path / "many.so", "-shared")
    data = make_recording(tmp_path / "data", f"{CLOCK}\n{mapped(binary)}" + "".join(
        f"sample ip={BASE + at} count=20\n" for name, at in symbols_of(binary).items()
        if re.fullmatch(r"f\d+", name)))
    assert (first(data)["rule"], first(data)["percent"]) == ("flat", 100)
    binary.unlink()
    assert (first(data)["rule"], first(data)["callee"]) == ("unreadable", "many.so")


@pytest.mark.slow
def test_a_program_that_sleeps_is_waiting(perf_events):
    hotlens("record", "-q", "-g", "-o", "data", "sleep", "1")
    assert first("data")["cause"] == "waiting"


def test_a_wait_is_placed_at_the_users_call(caller, tmp_path):
    finding = document("why", *called(caller, tmp_path, 0, ["write"], waits=600))["findings"][0]
    assert (finding["cause"], finding["callee"], finding["percent"]) == ("waiting", "write", 75)
    assert finding["position"]["line"] == 14


@pytest.mark.parametrize("words, message", [
    (["--format", "xml"], "neither text nor gcc"), (["-n", "0"], "1 or more"),
    (["--remarks", "/nonexistent"], "not a folder"), (["no_such_function"], "no_such_function")])
def test_mistakes_are_named(words, message):
    assert message in hotlens("why", *shapes("arm64"), *words, status=1).stderr


def test_events_that_are_not_time_are_refused(tmp_path):
    data = make_recording(tmp_path / "data", "event name=faults type=1 config=2\nsample ip=1")
    assert "measures time" in hotlens("why", "-i", data, status=1).stderr


def with_remarks(folder, compiler, function):
    """A recording with samples all over a function, and the records of its build."""
    (folder / "caller.c").write_text(CALLER.replace("APART int", "static APART int"))
    run(need(compiler), "-O2", "-g", "-fsave-optimization-record", "-fno-unroll-loops", "-shared",
        "-fPIC", "caller.c", "-o", "caller.so", cwd=folder)
    text = run(need("objdump"), "-d", f"--disassemble={function}", folder / "caller.so").stdout
    return make_recording(folder / "data", f"{CLOCK}\n{mapped(folder / 'caller.so')}" + "".join(
        f"sample ip={BASE + int(at, 16)} count=20\n"
        for at in re.findall(r"^ +(\w+):\t.*\t", text, re.M))), next(folder.glob("*.opt*"))


def evidence(data, *more):
    found = document("why", "-i", data, *more)
    return " ".join(line for finding in found["findings"] for line in finding["evidence"])


@pytest.mark.parametrize("compiler, function, words", [
    ("gcc", "add", "did not inline helper at caller.c:6: function not inlinable."),
    ("gcc", "sum", "did not vectorize it: "),
    ("clang-19", "add", "did not inline helper at caller.c:6: it should never be inlined"),
    ("clang-19", "sum", "did not vectorize it: cannot prove it is safe to reorder floating-point")])
def test_the_compilers_reason_is_found_beside_the_build_or_in_a_folder(tmp_path, compiler, function,
                                                                       words):
    data, records = with_remarks(tmp_path, compiler, function)
    assert words in evidence(data, function)
    hidden = tmp_path / ".hidden/deep"
    hidden.mkdir(parents=True)
    records = records.rename(hidden / records.name)
    assert "did not" not in evidence(data, function)
    if compiler != "gcc":
        records.write_bytes(records.read_bytes().replace(b"\n", b"\r\n"))
    assert words in evidence(data, function, "--remarks", hidden.parent)


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_damaged_records_are_named_and_the_rest_goes_on(tmp_path, compiler):
    data, records = with_remarks(tmp_path, compiler, "sum")
    whole = records.read_bytes()
    copies = [whole[:-9], b"\0" * 99]
    if compiler == "gcc":
        copies.append(gzip.compress(gzip.decompress(whole)[:3000].rstrip(b"]")))
    for damaged in copies:
        records.write_bytes(damaged)
        done = hotlens("why", "-i", data, "sum", "--remarks", tmp_path)
        assert str(records) in done.stderr and "the loop at caller.c:10" in done.stdout
