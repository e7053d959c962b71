"""A recording of the branch stacks that a processor would have sampled from a logged execution.

usage: branch_recording.py BINARY SAMPLES    builds BINARY and prints a script for make_recording
"""
from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

from arm_execution import Execution
from x86_execution import execute

FIELDS = 0x10187 | 1 << 11  # the usual ones and the branch stack
ANY_BRANCH = 1 << 3
PREDICTED = 2


def taken_branches(execution: Execution) -> list[tuple[int, int]]:
    steps = execution.steps
    return [(step.address, following.address) for step, following in zip(steps, steps[1:])
            if following.address != step.address + step.size or "jump" in step.kind]


def mapping_lines(execution: Execution) -> str:
    """The lines of make_recording's language that start the process."""
    start, size, offset = execution.text_segment()
    return (f"arch value={execution.arch}\ncomm name={execution.binary.name}\n"
            f"mmap start={start} size={size} offset={offset} path={execution.binary}\n")


def sample_lines(execution: Execution, depth: int, stride: int, copies: int) -> Iterator[str]:
    branches = taken_branches(execution)
    for end in range(depth, len(branches) + 1, stride):
        entries = ",".join(f"{source},{target},{PREDICTED}"
                           for source, target in reversed(branches[end - depth:end]))
        yield f"sample ip={branches[end - 1][1]} branches={entries} count={copies}\n"


def branch_script(execution: Execution, depth: int = 16, stride: int = 15, copies: int = 1) -> str:
    """For make_recording. With a stride of one less than the depth, each range is seen once."""
    return (f"event name=cycles fields={FIELDS} branch_type={ANY_BRANCH}\n"
            + mapping_lines(execution) + "".join(sample_lines(execution, depth, stride, copies)))


if __name__ == "__main__":
    logged = execute(Path(sys.argv[1]))
    print(branch_script(logged, 32, 31, int(sys.argv[2]) * 31 // len(taken_branches(logged))))
