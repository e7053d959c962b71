"""hotlens under the name perf."""
import os
import shutil

import pytest
from harness import HOTLENS, hotlens, make_recording, need, run, shapes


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
    ["--version"], ["mem", "-h"], ["report", "-i", "absent"],
    ["script", "-i", "record"], ["version"],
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
    done = perf([link, other], *words, status=7)
    assert (done.stdout, done.stderr) == ("".join(f"<{word}>" for word in words), "")
    assert hotlens(*words, env={"PATH": str(other)}, status=None).returncode in (1, 129)


REFUSED = [
    ["report", "--gtk"], ["stat", "--bogus", "true", "report"], ["script", "-s", "x.py"],
    ["record", "-e", "unheard.of", "touch", "ran"], ["stat", "-e", "unheard.of", "touch", "ran"],
    ["stat", "--pre", "touch ran", "--per-thread", "true"], ["script", "-F", "+metric"],
    ["report", "-s", "unheard_of", *map(str, shapes("arm64"))], ["list", "metric"],
    ["diff", "-c", "cycles"], ["script", "x.py"],
]


@pytest.mark.parametrize("words", REFUSED, ids=lambda words: " ".join(words[:3]))
def test_a_refused_line_goes_whole_to_the_next_perf(link, other, words, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    done = perf([link, other], *words, status=7, cwd=work)
    assert done.stdout == "".join(f"<{word}>" for word in words)
    assert done.stderr.startswith(f"hotlens: {other}/perf takes over: ")
    assert done.stderr.count("\n") == 1 and not list(work.iterdir())
    ours = hotlens(*words, env={"PATH": str(other)}, status=None, cwd=work)
    alone = perf([link], *words, status=ours.returncode, cwd=work)
    assert ours.returncode in (1, 129) and alone.stderr == ours.stderr


def test_a_line_stays_once_its_standard_input_is_read(link, other):
    with open(shapes("arm64")[1], "rb") as recording:
        done = perf([link, other], "report", "-i", "-", "-s", "unheard", stdin=recording, status=1)
    assert "is not a key" in done.stderr


def test_a_stream_of_counts_reaches_the_next_perf_whole(link, tmp_path):
    copying = place(tmp_path / "copying", f"exec {need('cat')} >{tmp_path}/copy")
    counts = make_recording(tmp_path / "counts", "event name=e\nrecord type=76 words=0,0,0,0,0\n",
                            "pipe")
    with open(counts, "rb") as stream:
        perf([link, copying], "script", "-i", "-", stdin=stream)
    assert (tmp_path / "copy").read_bytes() == counts.read_bytes()


def test_a_wrapper_that_calls_perf_again_reaches_the_next_perf(link, tmp_path):
    wrapping = place(tmp_path / "wrapping",
                     'if [ "$2" = report ]; then perf script -s "$3.py"; else echo "$3"; fi')
    assert perf([link, wrapping], "script", "report", "name").stdout == "name.py\n"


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
    for words in ["sched"], ["report", "--gtk"]:
        assert perf([link, showing], *words).stdout == "done\n"


def test_a_perf_that_cannot_be_run_is_named(link, other):
    (other / "perf").write_text("#!/no/such/shell\n")
    assert f"cannot run {other}/perf" in perf([link, other], "sched", status=1).stderr
