"""Namesakes and folded code have names that tell them apart, in every command and format."""
import gzip
import json
import re

import pytest
from diff_support import symbols
from harness import hotlens, make_recording, need, run
from toy import CHAINED, USER

KEEP = "__attribute__((noinline, used))"
BODY = "{ volatile long x = 1; while (n--) x = x * %d + 1; return x; }\n"


def link(folder, name, sources, *flags, compiler="gcc"):
    for file, text in sources.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(text)
    run(need(compiler), "-O2", "-g", "-fPIC", "-Wl,--build-id", *flags,
        *(folder / file for file in sources), "-o", folder / name)
    return folder / name


def recording(folder, binaries, *stacks):
    """A stack is of (index of a binary, address), outermost first. Stack N has N samples."""
    script = f"event name=cpu-clock type=1 config=0 period=1 fields={CHAINED}\n" \
        "comm pid=1 name=toy\n"
    for number, binary in enumerate(binaries, 1):
        headers = run("readelf", "-lnW", binary).stdout
        build_id = re.search(r"Build ID: (\w+)", headers)[1]
        offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E ", headers).groups()
        script += (f"mmap pid=1 start={(number << 24) + int(address, 16)} offset={offset} "
                   f"size=0x100000 path={binary} build_id={build_id}\n")
    for count, stack in enumerate(stacks, 1):
        chain = [(index + 1 << 24) + address for index, address in reversed(stack)]
        script += (f"sample ip={chain[0]} chain={USER},{','.join(map(str, chain))} period=1 "
                   f"count={count}\n")
    return ["-i", make_recording(folder / "perf.data", script)]


def folded(data, *words):
    lines = hotlens("export", "--format", "folded", "-o", "-", *data, *words).stdout.splitlines()
    return {line.rpartition(" ")[0].removeprefix("toy;"): int(line.split()[-1]) for line in lines}


def scripted(data, *words):
    found = {}
    for sample in hotlens("script", "-F", "ip,sym", *data, *words).stdout.split("\n\n"):
        names = re.findall(r"^\s+[0-9a-f]+ (.*?)(?: \(inlined\))?$", sample, re.M)
        if names:
            found[";".join(names[::-1])] = found.get(";".join(names[::-1]), 0) + 1
    return found


def rows(data, *words, keys="sym"):
    text = hotlens("report", "--stdio", "-g", "none", "--no-children", "-t", "|", "-F",
                   f"sample,{keys}", *data, *words).stdout
    return sorted((name.strip(), int(count))
                  for count, name in re.findall(r"^ *(\d+) *\|.*\[\.\] (.*)$", text, re.M))


def check_script(data, stacks, *words):
    """Script has one name for each function, which grows only once another has been printed."""
    found = scripted(data, *words)
    by_count = {count: stack.split(";") for stack, count in stacks.items()}
    assert sorted(found.values()) == sorted(by_count)
    pairs = {pair for stack, count in found.items()
             for pair in zip(stack.split(";"), by_count[count], strict=True)}
    assert len(pairs) == len({own for own, _ in pairs}) == len({full for _, full in pairs})
    assert all(own == full or full.startswith(own) or own == f"{full} (app)" for own, full in pairs)


def check_everywhere(folder, data, stacks):
    assert folded(data) == stacks
    check_script(data, stacks)
    check_script(data, stacks, "--reltime")
    names = {name for stack in stacks for name in stack.split(";")}
    report = json.loads(hotlens("report", "--json", "-s", "sym", *data).stdout)
    keys = [row["keys"]["symbol"] for row in report["tables"][0]["rows"]]
    assert {key["name"] for key in keys} == names
    text = hotlens("report", "--stdio", "--no-children", "-g", "folded,0,caller,count",
                   *data).stdout
    graphs = re.findall(r"^(\d+) (.*)$", text.replace(" (inlined)", ""), re.M)
    assert {stack: int(count) for count, stack in graphs} == stacks
    for file in "a.svg", "a.pb", "a.json":
        hotlens("export", "-o", folder / file, *data)
        written = (folder / file).read_bytes()
        written = gzip.decompress(written) if written.startswith(b"\x1f\x8b") else written
        assert not [name for name in names if name.encode() not in written], file


def inside(binary, name, index=0):
    return symbols(binary)[name][index] + 1


def test_overloads_get_parameters_only_if_both_are_met(tmp_path):
    app = link(tmp_path, "app", {"a.cpp": "".join(
        f"{KEEP} long {name}({kind} n) {BODY % factor}" for name, kind, factor in
        [("work", "int", 3), ("work", "long", 5), ("only", "int", 7), ("only", "long", 9)]
    ) + "int main() {}"}, compiler="g++")
    one, two, only = ((0, inside(app, name)) for name in ("_Z4worki", "_Z4workl", "_Z4onlyi"))
    data = recording(tmp_path, [app], [one, two], [one, only])
    check_everywhere(tmp_path, data, {"work(int);work(long)": 1, "work(int);only": 2})
    for name in "work(long)", "work":
        assert folded(data, "-S", name) == {"work(int);work(long)": 1}
        assert scripted(data, "-S", name) == {"work(int);work": 1}
    assert scripted(data, "--stop-bt", "work(long)") == {"work": 1, "work(int);only": 2}


def test_script_names_do_not_depend_on_threads(tmp_path):
    count = 40
    sources = {f"f{n}.c": f"static {KEEP} long helper(long n) {BODY % (2 * n + 3)}"
               for n in range(count)}
    app = link(tmp_path, "app", {**sources, "main.c": "int main() {}"}, "-O0")
    frames = [(0, start + 1) for start in symbols(app)["helper"]]
    data = recording(tmp_path, [app], *zip(frames, frames[1:]))
    texts = {hotlens("script", "--jobs", jobs, *data).stdout for jobs in "1248"}
    assert len(texts) == 1
    assert len(set(re.findall(r"helper[^+]*", texts.pop()))) == count


@pytest.mark.parametrize("files, flags, details", [
    (["a.c", "b.c"], [], ["a.c", "b.c"]),
    (["one/util.c", "two/util.c"], [], ["one/util.c", "two/util.c"]),
    (["one/util.c", "two/util.c"], ["-g0"], ["util.c {:#x}", "util.c {:#x}"])])
def test_static_namesakes_get_their_files(tmp_path, files, flags, details):
    sources = {file: f"static {KEEP} long helper(long n) {BODY % factor}"
               for file, factor in zip(files, (3, 5))}
    app = link(tmp_path, "app", {**sources, "main.c": "int main() {}"}, *flags)
    starts = symbols(app)["helper"]
    first, second = (f"helper ({text.format(start)})" for text, start in zip(details, starts))
    outer, inner = ((0, start + 1) for start in starts)
    data = recording(tmp_path, [app], [outer, inner], [outer, outer])
    check_everywhere(tmp_path, data, {f"{first};{second}": 1, f"{first};{first}": 2})
    assert rows(data, "-S", second) == [(second, 1)]
    annotated = hotlens("annotate", "--stdio", first, *data).stdout
    assert re.findall(r"\((\d) samples", annotated) == ["2"]
    assert scripted(data, "--no-demangle") == {"helper;helper": 3}


def test_namesakes_in_other_binaries_get_the_binary_where_it_is_not_shown(tmp_path):
    text = f"static {KEEP} long step(long n) {BODY % 3} int main() {{}}"
    binaries = [link(tmp_path, name, {"a.c": text}, *flags) for name, flags in
                [("app", []), ("liba.so", ["-shared"]), ("libb.so", ["-shared", "-O1"])]]
    frames = [(index, inside(binary, "step")) for index, binary in enumerate(binaries)]
    data = recording(tmp_path, binaries, frames, frames[:2])
    check_everywhere(tmp_path, data,
                     {"step;step (liba.so);step (libb.so)": 1, "step;step (liba.so)": 2})
    assert rows(data, keys="dso,sym") == [("step", 1), ("step", 2)]


def marked(binary):
    """The addresses of the instructions that MARK left."""
    return [int(at, 16) for at in re.findall(r"^(\w+) t mark\d+$", run("nm", "-n", binary).stdout,
                                             re.M)]


MARK = '__asm__ volatile("mark%=: nop" ::: "memory");'
INLINE = "static inline __attribute__((always_inline))"


def test_inlined_namesakes_are_apart_but_copies_of_one_function_are_not(tmp_path):
    (tmp_path / "shared.h").write_text(f"{INLINE} void shared(void) {{ {MARK} }}\n")
    sources = {f"{name}/{name}.c": f'#include "../shared.h"\n'
               f'{INLINE} void step(void) {{ {MARK} }}\n'
               f'void {name}(void) {{ __asm__("nop"); step(); shared(); }}\n' for name in "ab"}
    sources["b/b.c"] += "void (*keep)(void) = shared; int main() {}"
    app = link(tmp_path, "app", sources, "-fno-toplevel-reorder")
    marks = marked(app)
    data = recording(tmp_path, [app], *([(0, mark)] for mark in marks))
    stacks = folded(data)
    assert set(stacks) == {"a;step (a.c)", "a;shared", "b;step (b.c)", "b;shared", "shared"}
    check_everywhere(tmp_path, data, stacks)


def test_inlined_overloads_and_lambdas_are_apart(tmp_path):
    app = link(tmp_path, "app", {"a.cpp": f"""inline void put(long) {{ {MARK} }}
        inline void put(int) {{ put(1L); }}
        int main() {{
            auto inner = [] {{ put(1); }};
            auto outer = [&] {{ inner(); }};
            __asm__("nop"); outer();
        }}"""}, compiler="g++")
    data = recording(tmp_path, [app], [(0, marked(app)[0])])
    check_everywhere(tmp_path, data,
                     {"main;operator() (a.cpp:5);operator() (a.cpp:4);put(int);put(long)": 1})


def calls_in(binary, function):
    """The return addresses of its calls."""
    text = run(need("objdump"), f"--disassemble={function}", "--no-show-raw-insn", binary).stdout
    return [int(at, 16) for at in re.findall(r"\t(?:call|bl|blr)\s.*\n +(\w+):", text)]


MAIN = """long (*volatile pointer)(long) = parse;
int main(int n, char **argv) { n = checksum(n); n = parse(n); return pointer(n) + 1; }
"""


@pytest.mark.parametrize("linker, dwarf", [("gold", "-gdwarf-5"), ("gold", "-gdwarf-4"),
                                           ("lld", "-gdwarf-5"), ("gold", "-g0"), ("lld", "-g0")])
def test_folded_code_has_its_callers_name_for_it_or_all_names(tmp_path, linker, dwarf):
    need(f"ld.{linker}")
    app = link(tmp_path, "app", {
        "a.c": f"long checksum(long n) {BODY % 3}"
               'long old_name(long) __attribute__((weak, alias("checksum")));',
        "b.c": f"long parse(long n) {BODY % 3}",
        "main.c": "long checksum(long), parse(long);\n" + MAIN},
        dwarf, "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all")
    assert symbols(app)["checksum"] == symbols(app)["parse"]
    code = (0, inside(app, "parse"))
    data = recording(tmp_path, [app], *([(0, call), code] for call in calls_in(app, "main")))
    if dwarf == "-g0":
        check_everywhere(tmp_path, data, {"main;checksum or parse": 6})
    else:
        check_everywhere(tmp_path, data,
                         {"main;checksum": 1, "main;parse": 2, "main;checksum or parse": 3})
        assert folded(data, "-S", "parse") == {"main;parse": 2, "main;checksum or parse": 3}
    data = recording(tmp_path, [app], [code])
    for name in "checksum", "parse", "checksum or parse":
        assert rows(data, "-S", name) == [("checksum or parse", 1)]
        assert "(1 sample" in hotlens("annotate", "--stdio", name, *data).stdout


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_code_that_the_compiler_folded_has_all_names(tmp_path, debug):
    app = link(tmp_path, "app", {"a.c": "".join(
        f"static __attribute__((noinline)) long {name}(long n) {BODY % 3}"
        for name in ("checksum", "parse")) + MAIN}, debug)
    table = symbols(app)
    if table.get("checksum") != table["parse"]:
        pytest.skip("this compiler leaves no symbol for the function that it folds")
    code = (0, inside(app, "parse"))
    data = recording(tmp_path, [app], *([(0, call), code] for call in calls_in(app, "main")))
    assert folded(data) == {"main;checksum or parse": 6}


@pytest.mark.parametrize("flags", [[], ["-g0"], ["-fuse-ld=gold"], ["-fuse-ld=gold", "-g0"]])
def test_aliases_of_one_function_keep_one_name(tmp_path, flags):
    need("ld.gold")
    unrelated = "" if flags == ["-fuse-ld=gold", "-g0"] else "ALIAS(get)"
    app = link(tmp_path, "app", {"a.cpp": f"""
        #define ALIAS(name, ...) long name(long) __attribute__((alias("allocate"), __VA_ARGS__));
        extern "C" {{
        long allocate(long n) {BODY % 3}
        ALIAS(__libc_allocate) ALIAS(take, weak) {unrelated}
        }}
        struct Box {{ Box(); volatile int x; }};
        Box::Box() {{ x = 1; }}
        int main() {{}}"""}, *flags, compiler="g++")
    data = recording(tmp_path, [app], *([(0, inside(app, name))]
                                        for name in ("allocate", "_ZN3BoxC1Ev")))
    assert folded(data) == {"allocate": 1, "Box::Box": 2}
