"""Ctrl-C reaches both the recorder and the command that reads its pipe."""
import re
import signal
import time
from pathlib import Path

import pytest

from harness import hotlens
from test_streams import Follower, rounds_of
from toy import sample, toy


def interrupt(follower, part):
    """Sends Ctrl-C's signal once the stream has been recognized, and waits for the answer."""
    follower.send(part)
    deadline = time.monotonic() + 100
    status = Path(f"/proc/{follower.process.pid}/status")
    bit = 1 << signal.SIGINT - 1
    while not int(re.search(r"SigCgt:\s*(\w+)", status.read_text())[1], 16) & bit:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    follower.process.send_signal(signal.SIGINT)
    assert any(b"Ctrl-C again quits" in line for line in follower.process.stderr)


@pytest.mark.parametrize("command", ["script", "report --stdio", "export --format folded"])
def test_ctrl_c_ends_the_recorder_and_its_reader_shows_everything(tmp_path, command):
    words = toy(tmp_path, sample("f1") + "round\n" + sample("f2") + "round\n", "pipe")
    first, last = rounds_of(words[1])
    with Follower(*command.split(), *words[2:]) as reader:
        interrupt(reader, first)
        reader.send(last)
        text = reader.close()
    assert "f2" in text and text == hotlens(*command.split(), *words).stdout


def test_a_second_ctrl_c_ends_the_reader_of_a_stalled_pipe(tmp_path):
    words = toy(tmp_path, sample("f1"), "pipe")
    with Follower("script", *words[2:]) as script:
        interrupt(script, words[1].read_bytes())
        script.process.send_signal(signal.SIGINT)
        assert script.process.wait(100) == -signal.SIGINT
