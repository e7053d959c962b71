"""annotate's text against the newest perf's, apart from what docs/compatibility.md lists."""
import re

import pytest

from harness import hotlens, newest_perf, record, run, timed_shapes

FUNCTIONS = ["nested_loop", "inlined", "leaf"]


@pytest.fixture(scope="module", params=["-m64", "-m32"])
def recording(request, tmp_path_factory):
    newest_perf()
    if not run("gcc", "-dumpmachine").stdout.startswith("x86_64"):
        pytest.skip("the compiler is not for x86")
    folder = tmp_path_factory.mktemp("shapes")
    return record(folder / "data", *timed_shapes(folder, request.param), options=["-N"],
                  event="{cpu-clock:u,task-clock:u}")


def both(recording, *words):
    return (hotlens("annotate", "-i", recording, *words).stdout,
            run(newest_perf(), "annotate", "-i", recording, *words).stdout)


def comparable(text):
    """Without perf's made-up line numbers, trailing blanks, and the spelling of long no-ops."""
    text = re.sub(r"^( +:) \d* +", r"\1 ", text, flags=re.M)
    text = re.sub(r" +(cs |data16 )* *nop.*", " nop", text)
    return [line.rstrip() for line in text.splitlines()]


@pytest.mark.parametrize("options", ["--stdio", "--stdio -n --no-source", "--stdio2",
                                     "--stdio --show-total-period --asm-raw --no-source",
                                     "--stdio2 --percent-type local-hits", "--stdio2 -n"])
def test_one_function(recording, options):
    for name in FUNCTIONS[:1] if "--asm-raw" in options else FUNCTIONS:
        ours, theirs = map(comparable, both(recording, *options.split(), name))
        if "--asm-raw" in options:  # objdump continues a long encoding on another line
            ours, theirs = ([line for line in lines if re.search(r":( +\w\w){1,6}  +\w", line)]
                            for lines in (ours, theirs))
        assert len(ours) > 8 and ours == theirs


def test_global_percentages(recording):
    options = ["--stdio", "-d", "shapes", "--percent-type", "global-period"]
    ours, theirs = (sorted(re.findall(r"^([ \d.]+ : +[0-9a-f]+):", text, re.M))
                    for text in both(recording, *options))
    # A sample may stray into a stub or start-up code, which perf gives to other symbols.
    code = [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in re.findall(
        r"^(\w+) (\w+) T [a-z]", run("nm", "-S", recording.with_name("shapes")).stdout, re.M)]
    ours, theirs = ([row for row in rows if re.search("[1-9].*:", row)
                     and any(int(row.split()[-1], 16) in function for function in code)]
                    for rows in (ours, theirs))
    assert len(theirs) > 20 and ours == theirs


def test_line_remarks(recording):
    ours, theirs = (re.findall(r"([0-9a-f]+):.* // (\S+)", text)
                    for text in both(recording, "--stdio", "-l", "-P", "inlined"))
    assert theirs and ours == theirs
