"""Profiles for compilers and linkers: against what really ran, and in the tools that take them."""
import os
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from harness import DATA, HOTLENS, ROOT, build, can_record, hotlens, make_recording, need, run

sys.path.insert(0, str(ROOT / "tests/tools"))
from branch_recording import branch_script, mapping_lines  # noqa: E402
from pt_recording import write_recording  # noqa: E402
from x86_execution import execute  # noqa: E402

FORMATS = ["llvm", "bolt", "order"]


def export(format, *inputs, more=(), **options):
    words = [word for path in inputs for word in ("-i", path)]
    return hotlens("export", "--format", format, *words, *more, **options)


def bolt_tool(name):
    """BOLT acts by the name that it is called by, so Debian's perf2bolt-19 will not do."""
    return Path(need("llvm-bolt-19")).resolve().with_name(name)


def canonical(folder, text):
    """As LLVM writes it again, without the lines that stand for code which has none."""
    (folder / "given.prof").write_text(text)
    again = run(need("llvm-profdata-19"), "merge", "--sample", "--text", folder / "given.prof",
                "-o", "-").stdout
    return re.sub(r"^ +65\d\d\d(\.\d+)?: \d+\n", "", again, flags=re.M)


def edges(text):
    found = Counter()
    for line in text.splitlines():
        *ends, _, count = line.split()
        found[tuple(ends)] += int(count)
    return found


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    for program in "clang-19", "qemu-x86_64", "objdump":
        need(program)
    return execute(tmp_path_factory.mktemp("feedback") / "traced")


@pytest.fixture(scope="module")
def branches(traced):
    return make_recording(traced.binary.with_name("branches.data"), branch_script(traced))


@pytest.fixture(scope="module")
def plain(traced):
    """Each instruction has a sample for each time that it ran."""
    runs = Counter(step.address for step in traced.steps)
    samples = "".join(f"sample ip={address} count={count}\n" for address, count in runs.items())
    return make_recording(traced.binary.with_name("plain.data"), mapping_lines(traced) + samples)


@pytest.fixture(scope="module")
def trace(traced):
    write_recording(traced.binary.with_name("trace.data"), traced)
    return traced.binary.with_name("trace.data")


def test_branch_stacks_give_the_counts_of_llvm_profgen(tmp_path, traced, branches):
    (tmp_path / "script").write_text(
        run(need("perf"), "script", "-i", branches, "-F", "ip,brstack",
            "--show-mmap-events").stdout)
    run(need("llvm-profgen-19"), "--binary", traced.binary, "--perfscript", tmp_path / "script",
        "--format=text", "-o", tmp_path / "theirs")
    theirs = canonical(tmp_path, (tmp_path / "theirs").read_text())
    assert "by_bits:" in theirs
    assert canonical(tmp_path, export("llvm", branches).stdout) == theirs


def test_branch_stacks_give_the_counts_of_perf2bolt(tmp_path, traced, branches):
    need("perf")
    run(bolt_tool("perf2bolt"), traced.binary, "-p", branches, "-o", tmp_path / "theirs")
    theirs = edges((tmp_path / "theirs").read_text())
    assert len(theirs) > 30
    assert edges(export("bolt", branches).stdout) == theirs


def line_counts(text, scale=1):
    return [(line.split(":")[0], int(found[1]) / scale) for line in text.splitlines()
            if (found := re.match(r" +[\d.]+: (\d+)( |$)", line))]


def test_a_trace_gives_every_call(traced, trace):
    text = export("llvm", trace).stdout
    starts = {}
    for step in traced.steps:
        starts.setdefault(step.function, step.address)
    entered = Counter(step.function for before, step in zip(traced.steps, traced.steps[1:])
                      if step.address == starts[step.function] and before.kind
                      and step.address != before.address + before.size)
    heads = {name: int(calls) for name, calls in re.findall(r"^(\S+):\d+:(\d+)$", text, re.M)}
    assert +Counter(heads) == entered
    targets = Counter()
    for line in re.findall(r"^ +[\d.]+: \d+ (.*)", text, re.M):
        targets.update({name: int(count) for name, count in re.findall(r"(\S+):(\d+)", line)})
    assert targets == entered


def test_a_trace_gives_the_edges_of_branch_stacks_that_miss_nothing(tmp_path, traced, trace):
    """Stacks of two entries see each range once and each taken branch twice."""
    pairs = make_recording(tmp_path / "pairs", branch_script(traced, depth=2, stride=1))
    sampled, exact = edges(export("bolt", pairs).stdout), edges(export("bolt", trace).stdout)
    assert len(exact) > 30
    for edge in sampled | exact:
        assert min(abs(sampled[edge] - times * exact[edge]) for times in (1, 2)) <= 2, edge


def test_samples_of_every_instruction_give_the_counts_of_a_trace(plain, trace):
    estimated = line_counts(export("llvm", plain).stdout, scale=64)
    exact = line_counts(export("llvm", trace).stdout)
    assert [place for place, _ in estimated] == [place for place, _ in exact] != []
    for (place, guess), (_, count) in zip(estimated, exact):
        assert guess == pytest.approx(count, abs=1), place


def test_one_sample_counts_for_all_lines_of_its_block(tmp_path, traced):
    first = next(step for step in traced.steps if step.function == "draw")
    data = make_recording(tmp_path / "data", mapping_lines(traced) + f"sample ip={first.address}\n")
    counts = [count for _, count in line_counts(export("llvm", data).stdout)]
    assert len(counts) > 1 and len(set(counts)) == 1 and counts[0] > 0


def test_stacks_share_an_indirect_call_among_its_targets(tmp_path, traced):
    steps = traced.steps
    calls = {after.function: (step, after) for step, after in zip(steps, steps[1:])
             if step.kind == "indirect call"}
    call, _ = calls["by_bits"]
    script = f"event fields={0x101a7}\n" + mapping_lines(traced)
    script += f"sample ip={call.address} chain={2**64 - 512},{call.address} count=1000\n"
    for name, count in ("by_bits", 30), ("by_value", 10):
        inside = calls[name][1].address
        script += (f"sample ip={inside} chain={2**64 - 512},{inside},{call.address + call.size} "
                   f"count={count}\n")
    text = export("llvm", make_recording(tmp_path / "data", script)).stdout
    line, most, least = map(int, re.search(r": (\d+) by_bits:(\d+) by_value:(\d+)", text).groups())
    assert (most, least) == pytest.approx((line * 0.75, line * 0.25), abs=1)


@pytest.mark.parametrize("source", ["plain", "branches", "trace"])
def test_bolt_finds_every_function_in_its_file(request, tmp_path, traced, source):
    export("bolt", request.getfixturevalue(source), more=["-o", tmp_path / "fdata"])
    said = run(bolt_tool("llvm-bolt"), traced.binary, "-data", tmp_path / "fdata", "-o",
               tmp_path / "bolted", "-reorder-blocks=ext-tsp")
    functions = {step.function for step in traced.steps}
    assert re.search(rf"\b{len(functions)} out of \d+ functions .* non-empty", said.stdout)
    assert not re.search("invalid|stale|ignored", said.stdout + said.stderr)


@pytest.mark.parametrize("source", ["plain", "branches", "trace"])
def test_lld_lays_out_the_functions_in_order(request, tmp_path, traced, source):
    export("order", request.getfixturevalue(source), more=["-o", tmp_path / "order"])
    names = (tmp_path / "order").read_text().split()
    assert sorted(names) == sorted({step.function for step in traced.steps})
    assert names.index("interpret") < names.index("hailstone")
    run(need("clang-19"), "-O2", "-nostdlib", "-static", "-fuse-ld=lld", "-ffunction-sections",
        f"-Wl,--fatal-warnings,--symbol-ordering-file={tmp_path}/order", DATA / "traced.c",
        "-o", tmp_path / "ordered")
    linked = re.findall(r" [tT] (\S+)", run(need("nm"), "-n", tmp_path / "ordered").stdout)
    assert linked[:len(names)] == names


@pytest.mark.parametrize("format", FORMATS)
def test_recordings_add_up_and_threads_change_nothing(tmp_path, traced, branches, format):
    twice = make_recording(tmp_path / "twice", branch_script(traced, copies=2))
    copy = shutil.copy(branches, tmp_path)
    assert export(format, branches, copy, more=["--jobs", 3]).stdout == export(
        format, twice, more=["--jobs", 1]).stdout != ""


@pytest.mark.parametrize("format", FORMATS)
def test_events_that_count_user_code_alike_add_up(tmp_path, traced, format):
    def recording(name, config, flags, step):
        return make_recording(tmp_path / name, f"event name={name} type=1 config={config} "
                              f"flags={flags}\n{mapping_lines(traced)}sample ip={step.address}\n")

    first = traced.steps[0]
    other = next(step for step in traced.steps if step.function != first.function)
    root = recording("cpu-clock", 0, 0, first)
    expected = export(format, root, recording("cpu-clock:u", 0, 1 << 5, other))
    assert "--event" not in expected.stderr
    assert first.function in expected.stdout and other.function in expected.stdout
    for event in "cpu-clock", "cpu-clock:u":
        assert export(format, tmp_path / "cpu-clock:u", root,
                      more=["--event", event]).stdout == expected.stdout
    for unlike in ("cpu-clock:k", 0, 1 << 4), ("page-faults", 2, 0):
        assert "--event" in export(format, root, recording(*unlike, other)).stderr


def spinning(folder, name, *flags, samples=1):
    """A program, and the lines that record it in a process of its own."""
    (folder / f"{name}.c").write_text("int main(void)\n{\n\treturn N;\n}\n")
    program = build(folder / f"{name}.c", folder / name, "-no-pie", f"-DN={samples}", *flags)
    main = re.search(r"(\w+) T main", run(need("nm"), program).stdout)[1]
    return program, (f"mmap pid={samples} start=0x400000 size=0x10000 path={program}\n"
                     f"sample pid={samples} ip=0x{main} count={samples}\n")


def test_the_binary_is_the_busiest_unless_named(tmp_path):
    (one, first), (_, second) = spinning(tmp_path, "one"), spinning(tmp_path, "two", samples=2)
    system = ("mmap pid=9 start=0x1000 size=0x1000 path=/usr/lib/libabsent.so.6\n"
              "sample pid=9 ip=0x1000 count=9\n")
    data = make_recording(tmp_path / "data", first + second + system)
    done = export("bolt", data)
    assert done.stdout.endswith("\n1 main 0 2\n")
    assert done.stderr == f"hotlens: note: exported {tmp_path}/two; --binary chooses another\n"
    for name in "one", one, one.rename(tmp_path / "moved"):
        os.replace(shutil.copy(tmp_path / "moved", tmp_path / "copy"), one)
        done = export("bolt", data, more=["--binary", name])
        assert (done.stdout.endswith("\n1 main 0 1\n"), done.stderr) == (True, "")
    assert "three has no samples; these have: two, one" in export(
        "bolt", data, more=["--binary", "three"], status=1).stderr


@pytest.mark.parametrize("format", FORMATS)
def test_another_build_is_refused(tmp_path, format):
    program, lines = spinning(tmp_path, "program")
    old = make_recording(tmp_path / "old", lines)
    new = make_recording(tmp_path / "new", spinning(tmp_path, "program", samples=2)[1])
    for more in [], ["--binary", program]:
        done = export(format, old, more=[*more, "-o", tmp_path / "out"], status=1)
        assert "differs from the binary that was recorded" in done.stderr
        assert not (tmp_path / "out").exists()
    assert "several builds" in export(format, old, new, status=1).stderr
    done = export(format, old, new, more=["--binary", program])
    assert done.stdout == export(format, new).stdout and "left out" in done.stderr


def test_a_binary_without_lines_or_symbols_is_refused(tmp_path):
    program, lines = spinning(tmp_path, "program", "-g0")
    data = make_recording(tmp_path / "data", lines)
    assert "-fdebug-info-for-profiling" in export("llvm", data, status=1).stderr
    assert export("order", data).stdout == "main\n"
    run(need("strip"), program)
    assert "before it was stripped" in export("order", data, status=1).stderr


@pytest.mark.slow
def test_the_manual_goes_from_a_recording_to_new_binaries(tmp_path):
    if not can_record():
        pytest.skip("perf cannot record here")
    tools = bolt_tool("llvm-bolt").parent
    need("clang-19")
    steps = re.findall(r"^\$ (.*)", (ROOT / "docs/feedback.md").read_text().replace("\\\n", ""),
                       re.M)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "\n".join(steps).replace("1 2 3 4 5", "1 2")
    run(need("bash"), "-e", "-c", f"exec >out\n{script}", cwd=tmp_path, timeout=300,
        env={"PATH": f"{HOTLENS.parent}:{tools}:{os.environ['PATH']}"})
    assert "of an average run" in (tmp_path / "out").read_text()
    remarks = run("clang-19", "-O2", "-g", "-fdebug-info-for-profiling", "-S", "-emit-llvm",
                  f"-fprofile-sample-use={tmp_path}/machine.prof", ROOT / "examples/machine.c",
                  "-o", "-")
    assert re.search(r'"function_entry_count", i64 \d', remarks.stdout)
    assert "branch_weights" in remarks.stdout and not remarks.stderr
    assert len({run(tmp_path / name, "3").stdout
                for name in ("machine", "machine-fast", "machine-ordered", "machine-bolted")}) == 1
