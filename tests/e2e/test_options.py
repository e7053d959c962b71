"""The commands' options against perf's, their help and their documentation."""
import os
import pty
import re
import subprocess

import pytest
from harness import BUILD, HOTLENS, ROOT, hotlens, newest_perf, run, shapes


def commands():
    listing = hotlens("--help").stdout.split("Commands:")[1]
    return re.findall(r"^  (\S+(?: \S+)?)  ", listing, re.M)


def test_every_command_has_help_with_examples():
    assert {"report", "annotate", "script", "evlist"} <= set(commands())
    for command in commands():
        text = hotlens(*command.split(), "--help").stdout
        assert f"hotlens {command}" in text.split("Examples:")[1]


def test_every_option_of_the_newest_perf_works_or_is_refused_by_name():
    for command in commands():
        theirs = run(newest_perf(), *command.split(), "-h", status=None).stderr
        ours = set(re.findall(r"--([\w-]+)", hotlens(*command.split(), "--help").stdout))
        missing = [name for name in re.findall(r"^ {4}(?:-., | {4})--([\w-]+)", theirs, re.M)
                   if not {name, name.removeprefix("no-"), f"no-{name}"} & ours]
        assert not missing, command


def test_the_documented_options_are_those_of_the_program():
    page = (ROOT / "docs/compatibility.md").read_text()
    assert page.endswith(run(BUILD / "option_tables").stdout), "run 'make docs'"


def test_a_mistyped_command_gets_the_nearest():
    assert "did you mean 'report'" in hotlens("reprot", status=1).stderr


@pytest.mark.parametrize("words, paged", [([], True), (["--no-pager"], False)])
def test_a_terminal_gets_colour_and_a_pager(words, paged):
    screen, terminal = pty.openpty()
    subprocess.run([HOTLENS, *words, "report", "--stdio", "-S", "nested_loop", *shapes("arm64")],
                   stdin=subprocess.DEVNULL, stdout=terminal, stderr=subprocess.DEVNULL, check=True,
                   env={**os.environ, "TERM": "xterm", "PERF_PAGER": "sed s/^/paged/"})
    os.close(terminal)
    text = b""
    while b"Tip" not in text:
        text += os.read(screen, 65536)
    os.close(screen)
    assert b"\033[31m" in text and text.startswith(b"paged") == paged


@pytest.mark.parametrize("pager", ["no-such-pager", "/dev/null"])
def test_output_that_a_broken_pager_loses_is_an_error(pager):
    screen, terminal = pty.openpty()
    done = subprocess.run([HOTLENS, "--help"], stdout=terminal, stderr=subprocess.PIPE, text=True,
                          env={**os.environ, "PERF_PAGER": pager})
    os.close(terminal)
    os.close(screen)
    assert done.returncode == 1 and f"the pager '{pager}' cannot be run" in done.stderr
