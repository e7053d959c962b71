"""A message is said once, for its true cause, and whatever the filters."""
import os
from pathlib import Path

import pytest

from harness import hotlens, make_recording, need, run
from test_outputs import here, make_program, write_recording  # noqa: F401
from test_symbols import BASE, KERNEL_BASE, address_of, mapped, offset_of


@pytest.mark.parametrize("words", [[], ["-C", "0"], ["--time", "0%-50%"], ["--tid", "1"]], ids=str)
@pytest.mark.parametrize("command", ["script", "report"])
def test_no_filter_hides_a_loss(command, words):
    make_recording("perf.data", f"""event name=cycles
        mmap pid=-1 mode=1 start={KERNEL_BASE} size=4096 path=[kernel.kallsyms]_text
        sample ip={KERNEL_BASE + 16} mode=1 cpu=0 count=4
        record type=2 words=100,7
        record type=5 words=1,100,100
        sample ip={KERNEL_BASE + 16} mode=1 cpu=1 count=4""")
    said = hotlens(command, *words).stderr
    for loss in "7 samples or other records", "throttled sampling 1 times", "without names":
        assert said.count(loss) == 1


@pytest.mark.parametrize("option", ["--source", "--lines", "--explain"])
def test_an_edited_source_is_not_called_missing(option):
    make_program()
    later = os.stat("bin/work").st_mtime + 60
    os.utime("src/work.c", (later, later))
    said = hotlens("annotate", option).stderr
    if "is newer than" in said:
        pytest.skip("this file system does not say when a folder was made")
    assert "its text is not shown" in said and "missing" not in said


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to another user")
def test_a_source_that_is_left_out_is_not_called_missing():
    make_program()
    os.chown("bin/work", 65534, 65534)
    os.chmod("src/work.c", 0o600)
    said = hotlens("annotate", "--json").stderr
    assert "is left out" in said and "missing" not in said


@pytest.mark.parametrize("command", ["html", "bundle"])
def test_the_sources_of_a_private_folder_share_one_note(command):
    os.mkdir("home", 0o700)
    sources = [Path(f"home/f{number}.c").absolute() for number in range(8)]
    for source in sources:
        source.write_text(f"int {source.stem}(int n) {{ return n + 1; }}\n")
    sources[-1].chmod(0o600)
    binary = Path("work").absolute()
    run(need("gcc"), "-g", "-nostdlib", "-static", "-Wl,-ef0,--build-id,-n", *sources, "-o", binary)
    addresses = [BASE + offset_of(binary, address_of(binary, source.stem)) for source in sources]
    write_recording(mapped(binary, binary), *(f"sample ip={ip}" for ip in addresses))

    def named(*words):
        note, = (line for line in hotlens(command, *words).stderr.splitlines()
                 if "cannot read" in line)
        return [source for source in sources if str(source) in note], "2 more" in note

    assert named("-o", "short") == (sources[:5] + sources[-1:], True)
    assert named("-o", "long", "-v") == (sources, False)
