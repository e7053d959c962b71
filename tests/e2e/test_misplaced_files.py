"""A file in the wrong place on the command line is named, and never harmed."""
import shutil

import pytest
from harness import DATA, hotlens, tool

RECORDING = DATA / "s390x/flat.data"


@pytest.mark.parametrize("command", ["html", "bundle", "export --format svg"])
def test_no_output_replaces_a_program(tmp_path, command):
    program = shutil.copy(tool("make_recording"), tmp_path / "app")
    done = hotlens(*command.split(), "-i", RECORDING, "-o", program, status=1)
    assert "app is a program" in done.stderr
    assert program.read_bytes() == tool("make_recording").read_bytes()


@pytest.mark.parametrize("stray", [RECORDING, DATA / "layout-1.tar.zst"])
@pytest.mark.parametrize("command, status", [
    ("html", 129), ("bundle", 129), ("export", 129), ("evlist", 129), ("report --stdio", 0),
    ("annotate --stdio", 1)])
def test_a_recording_without_its_option(tmp_path, command, status, stray):
    done = hotlens(*command.split(), "-i", RECORDING, stray, cwd=tmp_path, status=status)
    assert "each recording needs an -i before it" in done.stderr


def test_other_arguments_get_no_such_advice(tmp_path):
    (tmp_path / "main").write_text("no recording")
    for words in (["report", "--stdio", "-i", RECORDING, "main"], ["html", "main"],
                  ["diff", RECORDING, RECORDING]):
        assert "needs an -i" not in hotlens(*words, cwd=tmp_path, status=None).stderr
