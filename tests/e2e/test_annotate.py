"""hotlens annotate, on bundled recordings and on ones whose samples the tests place."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import DATA, ROOT, build, corpus, hotlens, make_recording, need, run, shapes

ARCHES = ["arm64", "armhf", "ppc64el", "riscv64", "s390x"]
PITFALLS = DATA / "pitfalls"
MEM_GROUP = ["-i", DATA / "mem-group/perf.data", "--symfs", DATA / "mem-group/symfs"]
BASE = 0x10000000


def annotate(*words, **options):
    return hotlens("annotate", *words, **options)


def addresses(binary, name):
    return [int(row.split()[0], 16) for row in run(need("nm"), binary).stdout.splitlines()
            if row.split()[-1] == name]


def place(binary, samples, events="event name=cpu-clock\n"):
    """The options that read a recording with these (address, more fields) samples of a PIE."""
    lines = [f"mmap start={BASE} size=0x100000 offset=0 path={binary}"]
    lines += [f"sample ip={BASE + address} {fields}" for address, fields in samples]
    return ["-i", make_recording(f"{binary}.data", events + "\n".join(lines) + "\n")]


def program(folder, source, *flags):
    copy = shutil.copy(source, folder)
    return build(copy, Path(folder) / "program", "-fPIE", "-pie", *flags)


def headings(text):
    return re.findall(r"^ +: +[0-9a-f]+ <(.*)>:$", text, re.M)


def counts(text):
    """The figures of -n by address, where any is not zero."""
    rows = re.findall(r"^ *(\d[\d ]*) : +([0-9a-f]+):", text, re.M)
    rows = [(int(at, 16), [int(n) for n in figures.split()]) for figures, at in rows]
    return {at: figures for at, figures in rows if any(figures)}


def source_rows(text):
    return [(int(number), line) for number, line in re.findall(r"^ +: (\d+) +(.*)$", text, re.M)]


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    binary = program(tmp_path_factory.mktemp("templates"), PITFALLS / "templates.cpp")
    vector, = addresses(binary, "_Z4workRKSt6vectorImSaImEEm")
    double, = addresses(binary, "_Z4workd")
    return place(binary, [(vector, "count=7"), (double, "count=3")])


@pytest.fixture
def switch(tmp_path):
    binary = program(tmp_path, PITFALLS / "switch.c")
    names = ["interp", "split", "note", "main"]
    return binary, place(binary, [(addresses(binary, name)[0], f"count={40 - 10 * i} period=1")
                                  for i, name in enumerate(names)])


def test_a_typo_gets_the_nearest_names(templates):
    done = annotate(*templates, "wrok", status=1)
    assert "did you mean 'work'" in done.stderr and not done.stdout


def test_an_inlined_function_is_shown_by_those_that_hold_it(templates):
    done = annotate(*templates, "slowdiv")
    assert "slowdiv is inlined into work" in done.stderr
    assert re.findall(r"\((\d+) samples", done.stdout) == ["7"]
    assert "return x / (d | 1);" in done.stdout


@pytest.mark.parametrize("name, totals", [("_Z4workd", ["3"]), ("work(double)", ["3"]),
                                          ("work", ["7", "3"])])
def test_a_function_is_found_by_any_form_of_its_name(templates, name, totals):
    for options in [], ["--no-demangle"] * (name != "work"):
        assert re.findall(r"\((\d+) samples", annotate(*templates, *options, name).stdout) == totals


@pytest.mark.parametrize("name, found", [
    ("fill", True), ("table::fill", True), ("app::table::fill", True), ("ill", False),
    ("app::fill", False), ("table", False)])
def test_scopes_and_template_arguments_may_be_left_out(tmp_path, name, found):
    (tmp_path / "scopes.cpp").write_text("""
        namespace app { template <class T> struct table { [[gnu::noipa]] static void fill() {} }; }
        static inline void fill(volatile int *to) { *to = 1; }
        int main(int count, char **) { fill(&count); app::table<app::table<int>>::fill(); }""")
    binary = build(tmp_path / "scopes.cpp", tmp_path / "scopes", "-fPIE", "-pie")
    address, = addresses(binary, "_ZN3app5tableINS0_IiEEE4fillEv")
    done = annotate(*place(binary, [(address, "count=5")]), name, status=0 if found else 1)
    assert re.findall(r"\((\d+) samples", done.stdout) == ["5"] * found


@pytest.mark.parametrize("fate", ["kept", "stripped", "removed"])
def test_an_unknown_name_points_to_a_binary_without_names(switch, fate):
    binary, recording = switch
    if fate == "stripped":
        run(need("strip"), "--preserve-dates", binary)
    elif fate == "removed":
        binary.unlink()
    said = annotate(*recording, "elsewhere", status=1).stderr
    assert (f"whose names are missing, such as {binary}" in said) == (fate != "kept")


def test_report_shows_overloads_by_names_that_annotate_takes(templates):
    names = re.findall(r"\[\.\] (.*\S)", hotlens("report", "--stdio", *templates).stdout)
    totals = [re.findall(r"\((\d+) samples", annotate(*templates, name).stdout) for name in names]
    assert totals == [["7"], ["3"]] and names[1] == "work(double)"
    assert "work(double)" in hotlens("report", "--stdio", "-t", ",", *templates).stdout


def test_a_cold_stripped_library_is_not_blamed_for_a_typo(switch):
    binary, _ = switch
    run(need("strip"), binary, "-o", f"{binary}.so")
    interp, = addresses(binary, "interp")
    events = f"event name=cpu-clock\nmmap start={2 * BASE} size=0x100000 path={binary}.so\n"
    recording = place(binary, [(interp, "count=9"), (BASE + interp, "count=1")], events)
    assert annotate(*recording, "interq", status=1).stderr.endswith("did you mean 'interp'?\n")


def test_source_comes_from_every_file(templates):
    text = annotate(*templates, "--stdio", "main").stdout
    assert "// templates.cpp" in text and re.search(r"// stl_\w+\.h", text)


def test_edited_source_is_warned_of(switch):
    binary, recording = switch
    assert "warning" not in annotate(*recording, "interp").stderr
    source = binary.with_name("switch.c")
    source.write_text("/* new */\n" + source.read_text())
    os.utime(source, (binary.stat().st_mtime + 100,) * 2)
    assert re.search(r"warning: .*switch\.c", annotate(*recording, "interp").stderr)


def test_line_numbers_are_the_files_own(switch):
    lines = (PITFALLS / "switch.c").read_text().splitlines()
    rows = source_rows(annotate(*switch[1], "--stdio", "-l").stdout)
    assert len(rows) > 40 and (1, "#include <stdio.h>") in rows
    assert all(text == lines[number - 1].strip() for number, text in rows)


@pytest.mark.parametrize("flags", ["-g", "-g0"])
def test_functions_of_one_name_are_told_apart(tmp_path, flags):
    main = "int two(int); int main(int n) { return two(one(n)); }"
    for name, other in ("one", main), ("two", ""):
        (tmp_path / f"{name}.c").write_text(
            f"static __attribute__((noipa)) int helper(int x) {{ return x * {len(other)}; }}\n"
            f"int {name}(int x) {{ return helper(x) + 1; }}\n{other}\n")
    binary = build(tmp_path / "one.c", tmp_path / "twins", tmp_path / "two.c", "-fPIE", "-pie",
                   flags)
    first, second = sorted(addresses(binary, "helper"))
    recording = place(binary, [(first, "count=5"), (second, "count=2")])
    found = re.findall(r"\((\d) samples.*?// helper in \S*?(\w+\.c)",
                       annotate(*recording, "helper").stdout, re.S)
    assert found == [("5", "one.c"), ("2", "two.c")]
    assert re.findall(r"(\w+\.c)\n", annotate(*recording, "--stdio2").stdout) == ["one.c", "two.c"]


def test_a_separate_debug_file_changes_nothing(switch):
    binary, recording = switch
    before = annotate(*recording, "-l").stdout
    times = (binary.stat().st_mtime,) * 2
    run(need("objcopy"), "--only-keep-debug", binary, f"{binary}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={binary}.debug", binary)
    os.utime(binary, times)
    assert "<note>" in before and annotate(*recording, "-l").stdout == before


def test_stripped_functions_are_annotated(switch):
    binary, recording = switch
    start, = addresses(binary, "interp")
    before = annotate(*recording, "-n", "--no-source", "interp").stdout
    times = (binary.stat().st_mtime,) * 2
    run(need("strip"), binary)
    os.utime(binary, times)
    assert hex(start) in headings(annotate(*recording).stdout)
    after = annotate(*recording, "-n", hex(start)).stdout
    assert after == before.replace("<interp", f"<{start:#x}")
    assert annotate("--binary", binary, hex(start)).stdout.startswith(f"{start:#x}() ")


@pytest.mark.parametrize("options", [[], ["--group"]])
def test_a_function_is_shown_if_any_event_has_samples(switch, options):
    start, = addresses(switch[0], "interp")
    recording = place(switch[0], [(start, "event=1 count=4")],
                      "event name=page-faults members=2\nevent name=cpu-clock\n")
    text = annotate(*recording, *options, "-n").stdout
    assert "anon group { page-faults, cpu-clock }" in text and counts(text) == {start: [0, 4]}
    assert counts(annotate(*recording, "--no-group", "-n").stdout) == {start: [4]}


def test_group_and_skip_empty():
    wide = counts(annotate(*MEM_GROUP, "--group", "-n", "store_only").stdout)
    narrow = counts(annotate(*MEM_GROUP, "--group", "--skip-empty", "-n", "store_only").stdout)
    assert narrow and wide == {at: [0, count, 0] for at, (count,) in narrow.items()}
    assert "dummy" not in annotate(*MEM_GROUP, "--group", "--skip-empty").stdout


@pytest.mark.parametrize("kind, expected", [("local-period", "25.00"), ("local-hits", "75.00"),
                                            ("global-period", "10.00"), ("hits-global", "60.00")])
def test_percent_types(switch, kind, expected):
    (start,), (other,) = addresses(switch[0], "interp"), addresses(switch[0], "split")
    recording = place(switch[0], [(start, "count=3 period=10"), (start + 20, "period=90"),
                                  (other, "period=180")])
    text = annotate(*recording, "--percent-type", kind, "interp").stdout
    assert re.search(rf"([\d.]+) : +{start:x}:", text)[1] == expected


def test_order_and_percent_limit(switch):
    assert headings(annotate(*switch[1]).stdout) == ["interp", "split", "note", "main"]
    assert headings(annotate(*switch[1], "--percent-limit", "25").stdout) == ["interp", "split"]


@pytest.mark.parametrize("options, total", [(["-C", "1"], 6), (["--tid", "8"], 2),
                                            (["--pid", "1"], 7), (["--comms", "worker"], 2),
                                            (["--time", "2.5,4"], 4), (["-d", "program"], 7)])
def test_filters(switch, options, total):
    start, = addresses(switch[0], "interp")
    recording = place(switch[0], [(start, "time=1000000000"),
                                  (start, "time=2000000000 cpu=1 tid=8 count=2"),
                                  (start, "time=3000000000 cpu=1 count=4")],
                      "event name=cpu-clock\ncomm pid=1 tid=8 name=worker\n")
    for name in [], ["interp"]:
        assert counts(annotate(*recording, "-n", *options, *name).stdout) == {start: [total]}


@pytest.mark.parametrize("arch", ARCHES)
def test_line_costs_add_up(arch):
    text = annotate(*shapes(arch), "-l", "-P", "inlined").stdout
    shares = re.findall(r"^ +([\d.]+) \./shapes\.c:\d+$", text, re.M)
    assert 98 < sum(map(float, shares)) < 100.1


@pytest.mark.parametrize("arch", ARCHES)
def test_every_branch_has_its_arrow_and_label(arch):
    for name in "nested_loop", "bit_tests":
        long = annotate(*shapes(arch), "--no-source", name).stdout
        start = int(re.search(r"([0-9a-f]+) <", long)[1], 16)
        jumps = re.findall(rf"([0-9a-f]+):  (?!.*\[pc)[^\n]*?\b([0-9a-f]+) <{name}\+", long)
        expected = [("↓" if int(to, 16) > int(at, 16) else "↑", int(to, 16) - start)
                    for at, to in jumps]
        compact = annotate(*shapes(arch), "--stdio2", name).stdout
        arrows = [(arrow, int(to, 16))
                  for arrow, to in re.findall(r"([↑↓]) .*?\b([0-9a-f]+)$", compact, re.M)]
        labels = {int(label, 16) for label in re.findall(r" ([0-9a-f]+): ", compact)}
        assert len(arrows) >= 3 and arrows == expected and labels == {to for _, to in arrows}
        assert "←" in compact and "→" not in compact


@pytest.mark.parametrize("arch", ARCHES + ["x86_64"])
def test_calls_and_data_are_named_with_no_recording(arch):
    binary = DATA / arch / "symfs/opt/shapes/shapes"
    text = annotate("--binary", binary, "main").stdout
    assert text.startswith(f"main() {binary}\n") and "Percent" not in text
    assert re.search(r"→ .*\bleaf$", text, re.M)
    assert re.search(r"→ .*(strtol@plt|plt_call.strtol)", text)
    assert re.search(r"\b(data|sink)\b", text)


def test_a_function_with_no_samples():
    done = annotate(*shapes("arm64"), "syscall_phase")
    assert "syscall_phase has no samples" in done.stderr
    assert "Percent" not in done.stdout and "→ bl" in done.stdout


def test_literal_pools_are_data_with_or_without_mapping_symbols(tmp_path):
    binary, stripped = DATA / "armhf/symfs/opt/shapes/shapes", tmp_path / "shapes"
    if run(need("objcopy"), "-w", "-N", "$*", binary, stripped, status=None).returncode:
        pytest.skip("objcopy does not know Arm")
    assert "$d" not in run("nm", "--special-syms", stripped).stdout
    for name in "main", "cpu_phase", "jump_table", "bit_tests":
        marked, inferred = (annotate("--binary", file, name).stdout.splitlines()[1:]
                            for file in (binary, stripped))
        assert any(".word" in line for line in marked) and inferred == marked


def test_intel_syntax_and_encodings():
    words = ["--binary", DATA / "x86_64/symfs/opt/shapes/shapes", "bit_tests"]
    assert re.search(r"mov +DWORD PTR \[sink\],0x1\n", annotate(*words, "-M", "intel").stdout)
    assert re.search(r"movl +\$0x1,sink\n", annotate(*words, "-M", "att").stdout)
    assert re.search(r": +c3 +ret\n", annotate(*words, "--stdio", "--asm-raw").stdout)
    assert "'suffix'" in annotate(*words, "-M", "suffix", status=129).stderr


def test_configuration(tmp_path):
    config = tmp_path / "config"
    config.write_text("[annotate]\nhide_src_code = false\nshow_linenr = true\nuse_offset = false\n"
                      "show_nr_samples = true\n")
    text = annotate(*shapes("arm64"), "--prefix", ROOT / "examples", "--stdio2", "nested_loop",
                    env={"PERF_CONFIG": str(config)}).stdout
    assert re.search(r" 22 +sum = sum \* 31", text) and re.search(r" 1421 +b30: +ldr", text)


@pytest.mark.parametrize("form", ["--stdio", "--stdio2"])
def test_colour_only_adds_escapes(form):
    words = [*shapes("arm64"), form, "--source", "--prefix", ROOT / "examples", "-l", "inlined"]
    plain, coloured = annotate(*words).stdout, annotate(*words, "--stdio-color").stdout
    assert "\033[31m" in coloured and re.sub("\033\\[\\d*m", "", coloured) == plain


def test_source_is_shown_as_text_however_it_is_saved(tmp_path):
    source = tmp_path / "odd.c"
    source.write_bytes(b"int main(int n)\r\n{\r\n\treturn n * 3; /* caf\xe9 \x1b[2J */\r\n}\r\n")
    text = annotate("--binary", build(source, tmp_path / "odd"), "--stdio", "main").stdout
    assert (3, "return n * 3; /* caf\\xe9 \\x1b[2J */") in source_rows(text)


@pytest.mark.parametrize("arch", ARCHES)
def test_any_thread_count_prints_the_same(arch):
    one, many = (annotate(*shapes(arch), "-l", "--jobs", jobs).stdout for jobs in (1, 7))
    assert len(headings(one)) > 5 and one == many


def test_code_that_cannot_be_read(tmp_path):
    (tmp_path / "kallsyms").write_text("ffffffff81000000 T _text\nffffffff81000100 T schedule\n"
                                       "ffffffff81000200 T _etext\n")
    recording = make_recording(tmp_path / "data", """
        event name=cpu-clock
        mmap pid=-1 mode=1 start=0xffffffff81000000 size=0x1000 offset=0xffffffff81000000 \
             path=[kernel.kallsyms]_text
        sample mode=1 ip=0xffffffff81000110
    """)
    words = ["-i", recording, "--kallsyms", tmp_path / "kallsyms", "--ignore-vmlinux", "schedule"]
    assert "-k" in annotate(*words, status=1).stderr
    assert annotate(*words, "--skip-missing").stderr == ""


def test_no_samples_is_an_error(switch):
    assert "no samples" in annotate(*place(switch[0], []), status=1).stderr
    assert "filters" in annotate(*shapes("arm64"), "--tid", "99999", status=1).stderr


def test_arm64_kernel_with_only_its_vmlinux():
    folder = corpus("emulated/arm64")
    for options in ["-k", folder / "symfs/vmlinux"], ["--symfs", folder / "symfs"]:
        text = annotate("-i", folder / "system.data", *options, "-n",
                        "security_file_permission").stdout
        assert "(180 samples" in text and sum(n for n, in counts(text).values()) == 180
        assert "Disassembly of vmlinux for" in text


def test_x86_kernel(tmp_path):
    folder = corpus("emulated/x86_64")
    subprocess.run([need("zstd"), "-qd", folder / "vmlinux.zst", "-o", tmp_path / "vmlinux"],
                   check=True)
    words = ["-i", folder / "system.data", "-k", tmp_path / "vmlinux", "-n", "sched_clock"]
    assert sum(n for n, in counts(annotate(*words).stdout).values()) == 29


@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
def test_calls_in_a_kernel_module_are_named(arch):
    module = next(corpus(f"emulated/{arch}/symfs").rglob("zram.ko"))
    text = annotate("--binary", module, "zram_free_page").stdout
    assert re.search(r"→ \w+ +zs_free$", text, re.M)


def test_a_got_slot_is_named_after_what_it_holds():
    text = annotate("--binary", DATA / "x86_64/symfs/opt/shapes/shapes", "qsort@plt").stdout
    assert re.search(r"→ jmp +\*qsort$", text, re.M)


@pytest.mark.parametrize("arch", ARCHES)
def test_a_named_function_reads_as_it_does_among_all(arch):
    words = [*shapes(arch), "--percent-type", "global-hits"]
    everything = annotate(*words).stdout
    for name in "nested_loop", "bit_tests", "leaf":
        alone = annotate(*words, name).stdout
        assert headings(alone) == [name] and alone in everything
