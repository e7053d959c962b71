"""Runtimes: where their code lies, how their stacks unwind, and what their users are told."""
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from harness import DATA, HOTLENS, build, hotlens, need, run
from recording_support import need_namespaces, started, wait_until
from stack_text import read_stacks
from test_jit import BASE, MEMORY, PID, USER, at, dumped, load, report, script, write

HUGE = 2 << 20


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("root/tmp").mkdir(parents=True)


def put_map(pid, *names):
    """Each name has 16 bytes; None leaves them out."""
    Path(f"root/tmp/perf-{pid}.map").write_text("".join(
        f"{BASE + 16 * place:x} 10 {name}\n" for place, name in enumerate(names) if name))


def names_of(stacks):
    return [[frame.name for frame in stack.frames] for stack in stacks]


def test_code_in_a_memfd_is_named_unless_it_is_a_binary():
    put_map(PID, "compiled")
    memfd = f"mmap start={BASE} size=4096 offset=8192 path=/memfd:doublemapper%20(deleted)"
    write([memfd, at(5000), f"{memfd} time=6000 build_id=0123", at(7000)], ["event"], PID)
    assert script("--symfs", "root")[0] == ["compiled", "[unknown]"]


@pytest.mark.parametrize("maps_more", [False, True])
@pytest.mark.parametrize("parent, child", [
    (["old", "new"], []), (["old"], [None, "new"]), (["old", "parent's"], [None, "new"]),
    ([], ["old", "new"])])
def test_a_forked_worker_has_its_names_in_either_map(parent, child, maps_more):
    for pid, names in (PID, parent), (9, child):
        if names:
            put_map(pid, *names)
    write([f"{MEMORY} time=1", f"fork time=2 pid=8 ppid={PID} ptid={PID}",
           "fork time=3 pid=9 ppid=8 ptid=8", *[f"{MEMORY} time=4 pid=9"] * maps_more,
           at(10, 0, "pid=9"), at(11, 16, "pid=9")], ["event"], PID)
    hotlens("bundle", "--symfs", "root", "-o", "all.tar.zst")
    assert script("--symfs", "root") == script("-i", "all.tar.zst") == (["old", "new"], "")


def test_a_new_program_inherits_no_names():
    put_map(PID, "old")
    write([f"{MEMORY} time=1", f"fork time=2 pid=9 ppid={PID} ptid={PID}",
           "comm time=3 pid=9 name=next misc=0x2000", f"{MEMORY} time=4 pid=9", at(10, 0, "pid=9")],
          ["event"], PID)
    assert script("--symfs", "root")[0] == ["[unknown]"]


def text(path, start=0, size=4 * HUGE):
    return f"mmap start={64 * HUGE + start} size={size} offset={start} path={path}"


PROGRAM = "mmap start=4096 size=4096 path=/program"


@pytest.mark.parametrize("mappings, owner", [
    ([text("/program"), text("//anon", HUGE, 4096)], "/program"),
    ([text("/program"), text("//anon", HUGE, 4096) + " prot=3", text("//anon", HUGE, 4096)],
     "/program"),
    ([PROGRAM, text("/lib.so"), text("/anon_hugepage", HUGE, HUGE)], "/lib.so"),
    ([text("/program", 0, HUGE), text("//anon", HUGE, HUGE), text("/program", 2 * HUGE, HUGE)],
     "/program"),
    ([PROGRAM, text("/unloaded.so"), text("//anon", HUGE, 8192)], f"/tmp/perf-{PID}.map"),
    ([text("/former"), "comm name=next misc=0x2000", PROGRAM, text("//anon", HUGE, 4096)],
     f"/tmp/perf-{PID}.map")],
    ids=["program", "writable first", "library", "attached", "unloaded", "after exec"])
def test_copied_text_is_still_the_binarys(mappings, owner):
    write([*mappings, f"sample ip={65 * HUGE + 8}"], ["event"], PID)
    assert f"({owner})" in hotlens("script", "-F", "ip,dso").stdout


@pytest.mark.parametrize("path, name", [("/a.dll", "precompiled"), ("/a.so", "[unknown]")])
def test_a_jitdump_names_the_precompiled_methods_of_an_assembly(path, name):
    dumped([load(10, "precompiled", 0)], f"mmap time=500 start={BASE} size=64 path={path}",
           at(1000))
    assert script()[0] == [name]


def test_java_methods_are_demangled_and_their_compilations_one_row():
    names = {"Ljava/lang/String;charAt(I)C": "java.lang.String.charAt(int)",
             "Ljava/lang/String;charAt([[JLa/B$C;Z)V":
             "java.lang.String.charAt(long[][], a.B$C, boolean)",
             "La/B;<init>()V": "a.B.<init>()", "La/B;::run": "a.B.run",
             "La/B;cut(La": "La/B;cut(La", "LazyCompile:f a;b.js": "LazyCompile:f a;b.js",
             "long J.mix(long, int)": "long J.mix(long, int)"}
    wanted = sorted((name, 2) for name in names.values())
    samples = [at(1000 + place, 16 * place) for place in range(2 * len(names))]
    put_map(PID, *names, *names)
    write([f"{MEMORY} time=1", *samples], ["event"], PID)
    assert report("--symfs", "root") == wanted
    assert report("--symfs", "root", "--no-demangle") == sorted((name, 2) for name in names)
    dumped([load(10, name, 16 * place) for place, name in enumerate([*names, *names])], *samples)
    assert report() == wanted


ADVICE = {"libjvm.so": r"-XX:\+PreserveFramePointer .*jcmd PID Compiler.perfmap",
          "node": "--perf-prof", "libpython3.13.so.1.0": "-X perf", "libcoreclr.so": "DOTNET_",
          "other": "a perf map or a jitdump"}


@pytest.mark.parametrize("binary", ADVICE)
def test_advice_fits_the_runtime(binary):
    write([f"mmap start=4096 size=4096 path=/{binary}", MEMORY, at(9000)], ["event"], PID)
    said = script()[1]
    assert [name for name, words in ADVICE.items() if re.search(words, said)] == [binary]


def summary(whole, cut, *options, binary="libjvm.so"):
    put_map(PID, "method")
    write([f"mmap start=4096 size=4096 path=/{binary}", MEMORY,
           f"sample ip={BASE} chain={USER},{BASE},4100 count={whole}",
           f"sample ip={BASE} chain={USER},{BASE},77 count={cut}"], ["event fields=0x101a7"], PID)
    said = read_stacks("perf.data", "--symfs", "root", *options)[1]
    return [line for line in said.splitlines() if "doubtful" in line]


def test_stacks_that_stop_in_compiled_code_are_cut():
    line, = summary(17, 83)
    assert "83.0% of stacks" in line and "-XX:+PreserveFramePointer" in line and len(line) < 150
    line, = summary(17, 83, binary="other")
    assert "stop in JIT code" in line and "-XX" not in line


def test_the_warning_needs_one_percent():
    def said(whole, *options):
        full = ",".join(["4100"] * 127)
        write([f"sample ip=4100 chain={USER},4100 count={whole}",
               f"sample ip=4100 chain={USER},{full}"], ["event fields=0x101a7"], PID)
        return read_stacks("perf.data", *options)[1]
    assert "1.0% of stacks" in said(99) and said(100) == "" and "(1 of 101)" in said(100, "-v")


def test_the_lbr_is_not_advised_without_one():
    said = hotlens("script", "-i", write(
        ["sample ip=5 regs=1,2,5 stack=1,2 count=9"],
        ["event fields=0x13127 regs_user=0x1c0"], PID)).stderr
    assert "doubtful" in said and "lbr" not in said


@pytest.fixture(scope="module")
def small_jit(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the runtime's code is for x86-64")
    return build(DATA / "small_jit.c", tmp_path_factory.mktemp("jit") / "small_jit")


def record(*words, **options):
    return hotlens("record", "-e", "cpu-clock:u", "-F", 999, "-o", "perf.data", *words, **options)


@pytest.mark.slow
@pytest.mark.parametrize("graph", ["dwarf", "auto"])
def test_unwind_records_are_used(perf_events, small_jit, graph):
    record("-N", "--call-graph", graph, small_jit, "dump")
    stacks = names_of(read_stacks("perf.data")[0])
    compiled = [stack for stack in stacks if stack[0] in ("early", "late")]
    assert {tuple(stack[:3]) for stack in compiled} == {
        ("early", "enter", "main"), ("late", "enter", "main")}
    if graph == "auto":  # the recorder has done it, so the chains need the file no more
        next(Path().glob("jit-*.dump")).unlink()
        assert [stack[1:] for stack in names_of(read_stacks("perf.data")[0])] == \
            [stack[1:] for stack in stacks]


@pytest.mark.slow
def test_a_damaged_dump_does_not_stop_a_recording(perf_events, small_jit):
    record("-N", "-g", "sh", "-c", f"""{small_jit} dump & while kill -0 $! 2>/dev/null; do
        head -c 300 /dev/urandom >>jit-$!.dump; sleep 0.03; truncate -s 50 jit-$!.dump; done""")
    assert len(hotlens("script", "-F", "tid", "-G", status=None).stdout.splitlines()) > 50


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["map", "dump"])
def test_the_files_of_a_container_outlive_it(perf_events, small_jit, kind):
    need_namespaces()
    contained = f"exec 3<{small_jit}; mount -t tmpfs none /tmp; cd /tmp; exec /dev/fd/3 {kind} wait"
    with started(HOTLENS, "record", "-e", "cpu-clock:u", "-F", 999, "-o", "perf.data", "unshare",
                 "-pfm", "sh", "-c", contained) as recorder:
        wait_until(lambda: os.path.exists("perf.data") and
                   "[JIT]" in hotlens("report", "--stdio", status=None).stdout)
        recorder.communicate("", timeout=60)
    hotlens("bundle", "-o", "all.tar.zst")
    assert "late" in script()[0]
    shutil.rmtree(".debug")
    assert "late" not in script()[0] and "late" in script("-i", "all.tar.zst")[0]


@pytest.mark.slow
@pytest.mark.parametrize("options", ["-N -o perf.data", "-B -o perf.data", "-o - >perf.data"])
def test_a_containers_names_go_into_a_stream_but_need_the_cache(perf_events, small_jit, options):
    need_namespaces()
    contained = f"exec 3<{small_jit}; mount -t tmpfs none /tmp; cd /tmp; exec /dev/fd/3 map wait"
    with started("sh", "-c", f"exec {HOTLENS} record -e cpu-clock:u -F 999 {options} "
                 f"unshare -pfm sh -c '{contained}'") as recorder:
        wait_until(lambda: os.path.exists("perf.data") and
                   "[JIT]" in hotlens("report", "--stdio", status=None).stdout)
        said = recorder.communicate("", timeout=60)[1]
    is_kept = ">" in options
    assert ("late" in script()[0]) == is_kept and ("without -N and -B" in said) != is_kept


FIBER = """#include <ucontext.h>
#include "cpu_time.h"
static char stack[1 << 16];
static void fiber(void) { FOR_CPU_MILLISECONDS(60) for (volatile int i = 0; i < 500000; i++); }
/* As Boost's does, this leaves an address in itself for the fiber to return to. */
void start(void (*function)(void), char *top) __asm__("my_make_fcontext");
__asm__(".type my_make_fcontext,@function; my_make_fcontext: push %rbx; mov %rsp,%rbx;"
        "mov %rsi,%rsp; lea 1f(%rip),%rax; push %rax; jmp *%rdi; 1: mov %rbx,%rsp; pop %rbx; ret;"
        ".size my_make_fcontext,.-my_make_fcontext");
int main(void) {
    ucontext_t back, context;
    getcontext(&context);
    context.uc_stack = (stack_t){stack, 0, sizeof stack};
    context.uc_link = &back;
    makecontext(&context, fiber, 0);
    swapcontext(&back, &context);
    start(fiber, stack + sizeof stack - 64);
}"""


@pytest.mark.parametrize("graph", ["dwarf", "auto"])
def test_the_stacks_of_fibers_are_whole(perf_events, small_jit, graph):
    Path("fiber.c").write_text(FIBER)
    record("-N", "--call-graph", graph, build("fiber.c", "./fiber").resolve())
    stacks, errors = read_stacks("perf.data")
    assert "doubtful" not in errors
    assert {len(stack) for stack in names_of(stacks) if stack[0] == "fiber"} == {2}


def test_jit_sets_the_environment_and_keeps_the_users(perf_events):
    lines = record("-N", "--jit", "env", env={"NODE_OPTIONS": "--mine",
                                              "DOTNET_PerfMapEnabled": "3"}).stdout
    assert re.search(r"^NODE_OPTIONS=--perf-prof .* --mine$", lines, re.M)
    assert "DOTNET_PerfMapEnabled=3" in lines and "PYTHONPERFSUPPORT=1" in lines
    assert "none is given" in record("--jit", "-p", os.getpid(), status=1).stderr


PROGRAMS = {
    "node": ("work.js", """function inner(n) { let t = 0; while (n--) t = t * 3 + n | 0; return t }
        function outer() { while (process.cpuUsage().user < 300000) inner(1e6) }; outer()"""),
    "java": ("Work.java", """public class Work {
        static long inner(long t) { for (int n = 0; n < 1000000; n++) t = t * 3 + n; return t; }
        static void outer(java.lang.management.ThreadMXBean clock) {
            long end = clock.getCurrentThreadCpuTime() + 300000000, t = 0;
            while (clock.getCurrentThreadCpuTime() < end) t = inner(t); }
        public static void main(String[] words) {
            outer(java.lang.management.ManagementFactory.getThreadMXBean()); } }"""),
    "python3.13": ("work.py", "import time\ndef inner(): return sum(i for i in range(9999))\n"
                   "def outer():\n  while time.process_time() < 0.3: inner()\nouter()\n"),
}
PROGRAMS["python3.12"] = PROGRAMS["python3.13"]


@pytest.mark.slow
@pytest.mark.parametrize("runtime", PROGRAMS)
def test_jit_gives_names_and_whole_stacks_of_real_runtimes(perf_events, runtime):
    program, (name, source) = need(runtime), PROGRAMS[runtime]
    if runtime.startswith("python") and run(program, "-V", status=None).returncode:
        pytest.skip(f"{runtime} does not start")
    Path(name).write_text(source)
    if runtime == "java":
        run(need("javac"), name)
    record("-N", "-g", "--jit", program, name.removesuffix(".java"))
    stacks, errors = read_stacks("perf.data")
    for pid in {stack.pid for stack in stacks}:
        for path in f"/tmp/perf-{pid}.map", f"/tmp/jit-{pid}.dump":
            Path(path).unlink(missing_ok=True)
    own = [stack for stack in names_of(stacks) if re.search("inner|outer", " ".join(stack))]
    whole = [stack for stack in own if re.search("start_thread|clone|_start", stack[-1])]
    assert len(own) > 50 and len(whole) > 0.9 * len(own), errors
