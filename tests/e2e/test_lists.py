"""The lists that filters take: where their entries end, and the files that they name."""
import os
from pathlib import Path

import pytest

from harness import hotlens, make_recording
from test_outputs import here, make_program, mode  # noqa: F401


@pytest.mark.parametrize("command", [["html"], ["export", "--format", "folded"]], ids=" ".join)
@pytest.mark.parametrize("option, entry", [
    ("-S", "work"), ("--dsos", "work"), ("--comms", ":1"), ("--pid", "1"), ("--cpu", "0"),
])
def test_a_list_is_an_input(command, option, entry):
    make_program()
    Path("list").write_text(entry)
    words = *command, option, "file://list", "-o"
    assert "is the input" in hotlens(*words, "list", status=1).stderr
    assert Path("list").read_text() == entry
    hotlens(*words, "public")
    os.chmod("list", 0o600)
    hotlens(*words, "private")
    assert (mode("public"), mode("private")) == (0o644, 0o600)


@pytest.mark.parametrize("chosen", [
    ["operator<", "a"], ["s::operator<<", "s::operator>>"], ["(cut", "a"], ["f<a,b>", "g(a,b)"],
    ["x_operator<a,b>", "a"], ["operator->", "operator()"],
], ids=",".join)
def test_only_a_comma_between_brackets_is_part_of_a_name(chosen):
    make_recording("perf.data", "event name=cycles\n" + "".join(
        f"comm pid={pid} name={name}\nsample pid={pid} ip=1\n"
        for pid, name in enumerate([*chosen, "other"], 1)))
    shown = hotlens("script", "-F", "comm", "--comms", ",".join(chosen)).stdout
    assert shown.split() == chosen
