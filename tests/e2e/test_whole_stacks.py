"""Stacks keep every frame, start in the sampled function, and count in a search when not drawn."""
import re
import resource

import pytest

from harness import hotlens, make_recording, need
from stack_text import read_stacks
from test_stack_sources import IN_KERNEL, KERNEL, link, words
from toy import CHAINED, USER, sample, toy

EVENT = f"event fields={CHAINED}\n"


def small_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10))


def test_the_root_of_deep_stacks_has_everything(tmp_path):
    records = "".join(sample(*["f1"] * depth, "f0") for depth in (1, 126, 127, 128, 5000))
    options = toy(tmp_path, records, events=EVENT)
    done = hotlens("report", "--stdio", "-g", "none", "-s", "sym", *options)
    assert re.search(r"100\.00% +0\.00% +\[\.\] f0", done.stdout) and "deeper" not in done.stderr
    folded = hotlens("export", "--format", "folded", "-o", "-", *options).stdout.splitlines()
    assert len(folded) == 5 and all(line.startswith("toy;f0;") for line in folded)


@pytest.mark.parametrize("command", [
    "report --stdio -g graph,0,caller", "report --stdio --no-children -g fractal,0,callee",
    "report --stdio -g flat,0", "report --json -g graph,0", "script", "html -o out",
    *(f"export -o out --format {name}" for name in ("svg", "pprof", "firefox"))])
def test_a_tree_that_forks_at_every_level_needs_no_deep_recursion(tmp_path, command):
    depths = [*range(1, 600), 8000]
    records = "".join(sample("f2", *["f1"] * depth, "f0") for depth in depths)
    options = toy(tmp_path, records, events=EVENT)
    done = hotlens(*command.split(), *options, cwd=tmp_path, preexec_fn=small_stack)
    assert "f0" in done.stdout or (tmp_path / "out").stat().st_size


PROGRAM = """
    #define FUNCTION(name, body) __attribute__((noinline)) void name(void) { n++; body; n++; }
    volatile int n;
    void (*volatile pointer)(void);
    FUNCTION(leaf, ) FUNCTION(deep, ) FUNCTION(pointee, ) FUNCTION(sibling, deep())
    FUNCTION(pa, leaf(); sibling(); pointer()) FUNCTION(root, pa()) FUNCTION(_start, root())
    """
SKIDS = [  # the sampled function, the stack at the interrupt, and the true one
    ("pa", "pa root", "pa root"),
    ("pa", "leaf pa root", "pa root"),
    ("pa", "deep sibling pa root", "pa root"),
    ("pa", "leaf root", "pa root"),
    ("pa", "kernel leaf pa root", "pa root"),
    ("leaf", "pa root", "leaf pa root"),
    ("leaf", "deep sibling pa root", "leaf pa root"),
    ("pointee", "sibling pa root", "pointee pa root")]


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_a_stack_from_a_later_moment_invents_no_calls(tmp_path, target):
    (tmp_path / "a.c").write_text(PROGRAM)
    program = link(tmp_path, "a", tmp_path / "a.c", f"{target}-linux-gnu")

    def chain(names):
        kernel = [KERNEL, IN_KERNEL] if "kernel" in names else []
        user = [program.symbols[name] + 12 for name in names if name != "kernel"]
        return words([*kernel, USER, *user, program.symbols["_start"] + 12])

    script = f"arch value={target}\n{EVENT}comm name=a\n{program.mmap}" + "".join(
        f"sample ip={program.symbols[own] + 8} chain={chain(late.split())} period=1\n"
        for own, late, _ in SKIDS)
    data = make_recording(tmp_path / "perf.data", script)
    options = ["--symfs", "/"]
    true = [[*stack.split(), "_start"] for _, _, stack in SKIDS]
    for depth in (2, 100):
        stacks = read_stacks(data, *options, "--max-stack", depth)[0]
        assert [[frame.name for frame in stack.frames] for stack in stacks] == \
            [stack[:depth] for stack in true]
    folded = hotlens("export", "--format", "folded", "-o", "-", "-i", data, *options).stdout
    assert folded.splitlines() == [
        "a;_start;root;pa 5", "a;_start;root;pa;leaf 2", "a;_start;root;pa;pointee 1"]
    report = hotlens("report", "--stdio", "-g", "none", "-s", "sym", "-i", data, *options).stdout
    assert re.search(r"25\.00% +25\.00% +\[\.\] leaf", report) and "sibling" not in report


def test_a_search_counts_the_boxes_that_are_not_drawn(tmp_path):
    need("chromedriver")
    pytest.importorskip("selenium")
    from chromium import Chromium
    callers = [[f"f{2 + (number >> bit & 1)}" for bit in range(9)] for number in range(500)]
    records = "".join(sample("f1", "f1", *path, "f0", period=6) for path in callers) + \
        sample("f4", "f1", period=500) + sample("f0", period=96500)
    options = toy(tmp_path, records, events=EVENT)
    hotlens("export", "--format", "svg", "-o", tmp_path / "a.svg", *options)
    hotlens("html", "-o", tmp_path / "a.html", *options)
    assert "too narrow to draw" in (tmp_path / "a.svg").read_text()
    with Chromium() as browser:
        browser.driver.get((tmp_path / "a.svg").as_uri())
        browser.find("#search").click()
        browser.driver.switch_to.alert.send_keys("f1")
        browser.driver.switch_to.alert.accept()
        assert browser.text("#search") == "f1: 3.5%"
        browser.driver.get((tmp_path / "a.html").as_uri() + "#view=flame&search=f1")
        assert re.fullmatch(r"in 3\.50?%", browser.settle().text("#found"))


def test_the_page_draws_the_deepest_stack(tmp_path):
    need("chromedriver")
    pytest.importorskip("selenium")
    from chromium import Chromium
    options = toy(tmp_path, sample("f2", *["f1"] * 8000, "f0") + sample("f0"), events=EVENT)
    hotlens("html", "-o", tmp_path / "a.html", *options)
    with Chromium() as browser:
        browser.driver.get((tmp_path / "a.html").as_uri() + "#view=flame&search=f2")
        assert re.fullmatch(r"in 50(\.0+)?%", browser.settle().text("#found"))
        assert browser.complaints() == []
