"""A frame-pointer chain skips the caller of a function that has no frame record."""
import os
import re

import pytest

from harness import build, hotlens, need, record
from stack_text import read_stacks

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="a call pushes its address")

SOURCE = r"""
#include "cpu_time.h"
#define APART __attribute__((noipa))
volatile unsigned long sum;
APART void leaf(long count) { while (count--) sum = sum * 3 + 1; }
APART void caller(void) { leaf(1000000); sum++; }
APART void twice(void) { leaf(1); sum++; leaf(1000000); sum++; }
void (*volatile pointer)(void) = caller;
APART void outer(void) { FOR_CPU_MILLISECONDS (60) CALL(); }
int main(void) { outer(); return sum == 7; }
"""


def record_calls(folder, call):
    (folder / "calls.c").write_text(SOURCE)
    program = build(folder / "calls.c", folder / "calls", f"-DCALL={call}",
                    "-fno-omit-frame-pointer", "-momit-leaf-frame-pointer")
    data = record(folder / "data", program, options=["-g"], event="cpu-clock:u", perf=need("perf"))
    stacks, said = read_stacks(data)
    names = {tuple(frame.name for frame in stack.frames[:3]) for stack in stacks
             if stack.frames[0].name == "leaf"}
    return data, names, said


def test_the_call_before_the_return_address_puts_it_back(tmp_path):
    data, names, said = record_calls(tmp_path, "caller")
    assert names == {("leaf", "caller", "outer")} and "doubtful" not in said
    assert "doubtful" in read_stacks(data, "--call-graph", "fp")[1]
    folded = hotlens("export", "-i", data, "--format", "folded").stdout
    assert "main;outer;caller;leaf " in folded and "outer;leaf" not in folded
    shares = hotlens("report", "-i", data, "--stdio", "-g", "none", "-s", "sym").stdout
    assert float(re.search(r"([\d.]+)% +[\d.]+% +\[\.\] caller", shares)[1]) > 80


def test_of_several_calls_none_gets_the_blame(tmp_path):
    data, names, _ = record_calls(tmp_path, "twice")
    assert names == {("leaf", "twice", "outer")}
    frames = hotlens("script", "-i", data, "-F", "ip,sym,symoff").stdout
    assert set(re.findall(r"leaf\+\w+\n.* (twice\+\w+)", frames)) == {"twice+0x0"}


def test_after_an_indirect_call_the_stack_is_doubtful(tmp_path):
    _, names, said = record_calls(tmp_path, "pointer")
    assert names == {("leaf", "outer", "main")}
    assert re.search(r"(9\d|100)\.\d% of stacks.* doubtful.* without frame pointers", said)
