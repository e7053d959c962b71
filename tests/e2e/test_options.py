"""The commands' options against perf's, their help and their documentation."""
import os
import pty
import re
import shutil
import subprocess

import pytest
from harness import BUILD, DATA, HOTLENS, ROOT, commands, hotlens, newest_perf, run, shapes


def test_every_command_has_help_with_examples():
    assert {"report", "annotate", "script", "evlist"} <= set(commands())
    for command in commands():
        text = hotlens(*command.split(), "--help").stdout
        assert f"hotlens {command}" in text.split("Examples:")[1]


def test_every_option_of_the_newest_perf_works_or_is_refused_by_name():
    compared = set()
    for command in commands():
        theirs = run(newest_perf(), *command.split(), "-h", status=None).stderr
        ours = set(re.findall(r"--([\w-]+)", hotlens(*command.split(), "--help").stdout))
        names = re.findall(r"^ {4}(?:-., | {4})--([\w-]+)", theirs, re.M)
        compared |= {command} if names else set()
        missing = [name for name in names
                   if not {name, name.removeprefix("no-"), f"no-{name}"} & ours]
        assert not missing, command
    assert compared >= {"annotate", "diff", "record", "report", "script", "stat", "top"}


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


@pytest.mark.parametrize("early, late", [
    ("mem -t store report", "mem report -t store"),
    ("mem -D -x , -i report rep", "mem report -D -x , -i report"),
    ("mem --type=load -p report -s mem", "mem report --type=load -p -s mem"),
    ("c2c -v report --stats", "c2c report -v --stats"),
    ("mem -t store rec -e list", "mem record -t store -e list"),
])
def test_options_may_come_before_a_subcommand(early, late, tmp_path):
    for name in "perf.data", "report":
        shutil.copy(next((DATA / "mem-group").glob("*.data")), tmp_path / name)
    text = hotlens(*late.split(), cwd=tmp_path).stdout
    assert text and hotlens(*early.split(), cwd=tmp_path).stdout == text
    if "store report" in early:
        assert text != hotlens("mem", "report", cwd=tmp_path).stdout


@pytest.mark.parametrize("words, status, message", [
    ("mem -t lod report", 129, "mem report: --type: 'lod' is neither"),
    ("mem --bogus record true", 129, "mem record: unknown option --bogus"),
    ("mem -v stray report", 129, "'stray' comes before the subcommand"),
    ("mem -t load", 1, "'mem report' or 'mem record'"),
    ("c2c stray report", 1, "'c2c report' or 'c2c record'"),
])
def test_mistakes_before_a_subcommand_are_named(words, status, message):
    assert message in hotlens(*words.split(), status=status).stderr


def test_a_family_of_commands_has_help():
    for words in ["mem", "-h"], ["help", "c2c"]:
        assert "mem record" in hotlens(*words).stdout


@pytest.mark.parametrize("words, status", [
    ("record -e a -D 1-2 --bogus", 129), ("record -e a -D 1-2 --help", 0),
    ("record --exclude-perf --bogus", 129), ("mem record --event a -D 5 -e list", 0),
    ("mem -D 5 --event a record -t store --ldlat 5", 1), ("top -e a extra", 129),
    ("top -e a -d 0 --jobs 99999", 1), ("stat -e a --help", 0), ("stat -e a record", 1),
])
def test_a_command_that_ends_early_releases_its_settings(words, status):
    """Under LeakSanitizer, a leak is another status."""
    hotlens(*words.split(), status=status)
