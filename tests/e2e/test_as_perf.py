"""hotlens under the name perf."""
import os
import shutil

import pytest
from harness import HOTLENS, hotlens, need, run, shapes


def place(folder, script=None):
    """A folder with a perf in it: a script, or else a link to hotlens."""
    folder.mkdir()
    if script:
        (folder / "perf").write_text(f"#!{need('bash')}\n{script}\n")
        (folder / "perf").chmod(0o755)
    else:
        (folder / "perf").symlink_to(HOTLENS)
    return folder


def perf(folders, *words, **options):
    return run("perf", *words, env={"PATH": ":".join(map(str, folders))}, timeout=30, **options)


@pytest.fixture
def link(tmp_path):
    return place(tmp_path / "link")


@pytest.fixture
def other(tmp_path):
    return place(tmp_path / "other", 'printf "<%s>" "$@"; exit 7')


@pytest.mark.parametrize("words", [
    ["report", "--stdio", *shapes("arm64")], ["annotate", "nested_loop", *shapes("arm64")],
    ["--version"], ["mem", "-h"], ["report", "--gtk"], ["report", "-i", "absent"],
    ["script", "-i", "record"], ["stat", "--bogus", "true", "report"],
], ids=lambda words: " ".join(words[:2]))
def test_its_own_commands_are_the_same(link, other, words):
    ours, linked = hotlens(*words, status=None), perf([link, other], *words, status=None)
    assert ours.stdout or ours.stderr
    assert (linked.returncode, linked.stdout, linked.stderr) == (
        ours.returncode, ours.stdout, ours.stderr)


@pytest.mark.parametrize("words", [
    ["sched", "record", "--", "two words", ""], ["--no-pager", "probe", "-l"], ["help", "trace"],
    ["--list-cmds"], ["--debug", "verbose=1", "lock"], ["stat", "-e", "cycles", "record", "true"],
    ["script", "report", "syscall-counts"], ["mem", "unheard-of"],
], ids=" ".join)
def test_what_it_lacks_goes_to_the_next_perf(link, other, words):
    assert perf([link, other], *words, status=7).stdout == "".join(f"<{w}>" for w in words)
    assert hotlens(*words, env={"PATH": str(other)}, status=None).returncode in (1, 129)


def test_real_perf_takes_over(link):
    folder = os.path.dirname(need("perf"))
    assert perf([link, folder], "--list-cmds").stdout == run("perf", "--list-cmds").stdout


@pytest.mark.parametrize("has_other", [True, False])
def test_it_never_hands_over_to_itself(link, other, tmp_path, has_other):
    copies = [tmp_path / "copy1", tmp_path / "copy2"]
    for folder in copies:
        folder.mkdir()
        shutil.copy(HOTLENS, folder / "perf")
    unusable = [place(tmp_path / "plain", "exit 9"), tmp_path / "folder", tmp_path / "absent"]
    (unusable[0] / "perf").chmod(0o644)
    (unusable[1] / "perf").mkdir(parents=True)
    folders = [link, link, place(tmp_path / "second"), *copies, *unusable,
               place(tmp_path / "execs", f'exec -a perf {HOTLENS} --no-pager "$@"'),
               place(tmp_path / "forks", 'perf "$@"; exit $?'), link]
    if has_other:
        assert perf([*folders, other], "sched", status=7).stdout.endswith("<sched>")
    else:
        assert "no other perf is on PATH: 'sched'" in perf(folders, "sched", status=1).stderr


def test_a_child_of_the_next_perf_reaches_it_too(link, tmp_path):
    nesting = place(tmp_path / "nesting", 'if [ "$1" = trace ]; then "${@:2}"; else echo "$1"; fi')
    assert perf([link, nesting], "trace", "perf", "probe").stdout == "probe\n"


def test_the_next_perf_inherits_no_ignored_signal(link, tmp_path):
    showing = place(tmp_path / "showing", "trap -p PIPE XFSZ; echo done")
    assert perf([link, showing], "sched").stdout == "done\n"


def test_a_perf_that_cannot_be_run_is_named(link, other):
    (other / "perf").write_text("#!/no/such/shell\n")
    assert f"cannot run {other}/perf" in perf([link, other], "sched", status=1).stderr
