"""The files that commands write: who can read them, what they replace and what they take in."""
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import hotlens, make_recording, need, run
from terminal import Terminal
from test_symbols import BASE, KERNEL_BASE, address_of, build_id, mapped, offset_of

STRANGER = 65534
NOTE = "a private note"
SOURCE = f"int work(int n) {{ return n * n + 1; }} /* {NOTE} */\n"
WRITERS = {
    "html": (["html", "-o", "out"], "out"),
    "folded": (["export", "--format", "folded", "-o", "out"], "out"),
    "pprof": (["export", "--format", "pprof", "-o", "out"], "out"),
    "bundle": (["bundle", "-o", "out"], "out"),
    "dump": (["script", "--per-event-dump"], "perf.data.cycles.dump"),
}
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to another user")


@pytest.fixture(autouse=True)
def here(monkeypatch):
    """A current folder that everybody can reach, which pytest's own are not."""
    mask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        monkeypatch.chdir(folder)
        yield Path(folder)
    os.umask(mask)


def mode(path):
    return os.stat(path).st_mode & 0o777


def make_program(*flags, source="src/work.c"):
    """bin/work, its source and perf.data, all public."""
    for folder in "src", "bin":
        os.makedirs(folder, exist_ok=True)
    Path(source).write_text(SOURCE)
    run(need("gcc"), "-O1", "-g", *flags, "-c", Path(source).absolute(), "-o", "src/work.o")
    run("gcc", "-nostdlib", "-static", "-Wl,-ework,--build-id,-n", "src/work.o", "-o", "bin/work")
    binary = Path("bin/work").absolute()
    ip = BASE + offset_of(binary, address_of(binary, "work"))
    write_recording(mapped(binary, binary), f"sample ip={ip}")


def write_recording(*lines):
    head = [f"host value={os.uname().nodename}", f"release value={os.uname().release}",
            "event name=cycles"]
    make_recording("perf.data", "\n".join([*head, *lines]) + "\n").chmod(0o644)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("path, given, wanted", [
    ("perf.data", 0o644, 0o644), ("perf.data", 0o600, 0o600), ("perf.data", 0o640, 0o640),
    ("perf.data", 0o604, 0o600), ("bin/work", 0o700, 0o600), ("bin", 0o700, 0o600),
    (".", 0o700, 0o644), ("output", 0o600, 0o600), ("output", 0o640, 0o640),
])
def test_no_more_readable_than_an_input_or_the_replaced_file(writer, path, given, wanted):
    words, output = WRITERS[writer]
    make_program()
    Path(output).write_text("earlier")
    os.chmod(output if path == "output" else path, given)
    hotlens(*words)
    assert mode(output) == wanted and Path(output).read_bytes() != b"earlier"


@pytest.mark.parametrize("command", ["html", "bundle"])
@pytest.mark.parametrize("path", ["src", "src/work.c"])
def test_a_private_source_is_named_and_makes_the_output_private(command, path, here):
    make_program()
    assert "cannot read" not in hotlens(command, "-o", "public").stderr
    os.chmod(path, 0o700)
    said = hotlens(command, "-o", "private").stderr
    assert f"includes {here}/src/work.c, which other users cannot read" in said
    hotlens(command, "--no-source", "-o", "bare")
    assert [mode(name) for name in ("public", "private", "bare")] == [0o644, 0o600, 0o644]


def test_pipes_bundles_baselines_and_the_umask():
    make_program()
    hotlens("html", "-i", "-", "-o", "piped", input=Path("perf.data").read_bytes())
    hotlens("bundle", "-o", "bundle")
    hotlens("html", "-i", "bundle", "-o", "open")
    os.chmod("bundle", 0o600)
    hotlens("html", "-i", "bundle", "-o", "closed")
    hotlens("html", "--baseline", "bundle", "-o", "compared")
    hotlens("html", "-i", "perf.data", "-i", "bundle", "-o", "merged")
    hotlens("html", "-o", "masked", umask=0o027)
    names = "piped", "open", "closed", "compared", "merged", "masked"
    assert [mode(name) for name in names] == [0o600, 0o644, 0o600, 0o600, 0o600, 0o640]


@as_root
def test_a_group_reads_only_if_it_can_read_every_input():
    make_program()
    os.chown("perf.data", 0, 4242)
    os.chmod("perf.data", 0o640)
    hotlens("html", "-o", "one")
    assert (mode("one"), os.stat("one").st_gid) == (0o640, 4242)
    os.chown("bin/work", 0, 4243)
    os.chmod("bin/work", 0o750)
    hotlens("html", "-o", "two")
    assert mode("two") == 0o600


def test_the_mask_of_an_access_list_is_no_right_of_the_group():
    make_program()
    entries = [(1, 6, -1), (2, 4, 4242), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    try:
        os.setxattr("perf.data", "system.posix_acl_access",
                    struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in entries))
    except OSError:
        pytest.skip("this file system has no access control lists")
    hotlens("html", "-o", "out")
    assert (mode("perf.data"), mode("out")) == (0o640, 0o600)


@pytest.mark.parametrize("link", [shutil.copy, os.symlink, os.link])
@pytest.mark.parametrize("words", [
    ["html"], ["export", "--format", "svg"], ["stat", "true"], ["stat", "--append", "true"],
], ids=" ".join)
def test_recordings_bundles_and_programs_stay(words, link):
    make_program()
    hotlens("bundle", "-o", "bundle")
    for number, kept in enumerate(["perf.data", "bundle", "bin/work"]):
        before = Path(kept).read_bytes()
        link(kept, f"out{number}")
        said = hotlens(words[0], "-o", f"out{number}", *words[1:], status=1).stderr
        assert "name another file" in said and Path(f"out{number}").read_bytes() == before


@pytest.mark.parametrize("command", ["html", "bundle"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_source_stays(command, link):
    make_program()
    link("src/work.c", "out")
    assert "is the input" in hotlens(command, "-o", "out", status=1).stderr
    assert Path("out").read_text() == SOURCE


def test_the_parts_of_a_folder_recording_stay():
    make_program()
    os.mkdir("threads")
    shutil.copy("perf.data", "threads/data")
    Path("threads/data.0").write_text("records")
    assert "part of a recording" in hotlens("html", "-o", "threads/data.0", status=1).stderr


def test_a_bundle_keeps_the_one_before():
    make_program()
    hotlens("bundle", "-o", "out")
    first = Path("out").read_bytes()
    hotlens("bundle", "--no-source", "-o", "out")
    second = Path("out").read_bytes()
    assert Path("out.old").read_bytes() == first != second
    for name in "out", "out.old":
        assert "is the input" in hotlens("bundle", "-i", name, "-o", "out", status=1).stderr
    assert (Path("out.old").read_bytes(), Path("out").read_bytes()) == (first, second)


def test_the_browser_finds_a_free_name_and_keeps_it_private(here):
    make_program()
    os.chmod("perf.data", 0o600)
    Path("work.annotation").write_text("earlier")
    os.symlink("elsewhere", "work.annotation.1")
    with Terminal("annotate", "work", cwd=here) as terminal:
        terminal.press(see="ret")
        terminal.press("P", see="Wrote work.annotation.2")
    assert Path("work.annotation").read_text() == "earlier" and mode("work.annotation.2") == 0o600


def unpacked(bundle):
    return subprocess.run([need("zstd"), "-dc", bundle], capture_output=True, check=True).stdout


def documents_with_source(*options):
    """Those of the four kinds of document that hold the text of the source."""
    hotlens("bundle", "-o", "out.tar.zst", *options)
    data = options[1] if options[:1] == ("-i",) else "perf.data"
    others = options[2:] if options[:1] == ("-i",) else options
    holds = {
        "bundle": NOTE.encode() in unpacked("out.tar.zst"),
        "html": "source code from 1 file" in hotlens("html", "-o", "out.html", *options).stderr,
        "annotate": NOTE in hotlens("annotate", "--json", *options).stdout,
        "diff": NOTE in hotlens("diff", "--json", "--annotate", "work", *others, data, data).stdout,
    }
    return {name for name in holds if holds[name]}


ALL = {"bundle", "html", "annotate", "diff"}


@as_root
@pytest.mark.parametrize("hidden", ["file", "folder", "link", "linked folder"])
def test_a_source_must_be_readable_by_the_owner_of_the_binary(hidden):
    make_program()
    os.chown("bin/work", STRANGER, STRANGER)
    assert documents_with_source() == ALL
    os.mkdir("private", 0o700)
    if hidden in ("file", "folder"):
        os.chmod("src/work.c" if hidden == "file" else "src", 0o700)
    else:
        name = "src/work.c" if hidden == "link" else "src"
        os.rename(name, "private/moved")
        os.symlink(Path("private/moved").absolute(), name)
    assert documents_with_source() == set()
    assert "work.c is left out" in hotlens("html").stderr
    assert NOTE in hotlens("annotate", "--stdio").stdout
    for path in "private", "src", "src/work.c":
        os.chown(path, STRANGER, STRANGER)
    assert documents_with_source() == ALL


def test_a_binary_from_a_bundle_has_no_owner(here):
    make_program()
    hotlens("bundle", "--no-source", "-o", "bare")
    assert documents_with_source("-i", "bare", "--symfs", "/") == ALL
    os.chmod("src/work.c", 0o600)
    assert documents_with_source("-i", "bare", "--symfs", "/") == set()
    assert documents_with_source("-i", "bare", "--prefix", here, "--prefix-strip", "2") == ALL


def test_a_binary_from_the_cache_is_ours_only_if_we_have_rebuilt_it(here, monkeypatch):
    make_program()
    digits = build_id("bin/work")
    entry = here / ".debug/.build-id" / digits[:2] / digits[2:]
    entry.mkdir(parents=True)
    os.rename("bin/work", entry / "elf")
    monkeypatch.setenv("HOME", str(here))
    assert documents_with_source() == ALL
    os.chmod("src/work.c", 0o600)
    assert documents_with_source() == set()
    os.symlink(need("true"), "bin/work")
    assert documents_with_source() == set()
    os.remove("bin/work")
    shutil.copy(need("true"), "bin/work")
    assert documents_with_source() == ALL


def write_kernel_recording():
    write_recording(f"mmap pid=-1 mode=1 start={KERNEL_BASE} size=4096 offset={KERNEL_BASE} "
                    "path=[kernel.kallsyms]_text", f"sample mode=1 ip={KERNEL_BASE + 17}")
    Path("kallsyms").write_text(f"{KERNEL_BASE:x} T _text\n{KERNEL_BASE + 16:x} t inner\n"
                                f"{KERNEL_BASE + 32:x} t last\n")


@pytest.mark.parametrize("save", [
    lambda text: text.replace("\n", " \t\n"), lambda text: "  " + text.replace("\n", "\n  "),
    lambda text: text.replace("\n", "\n   \n"), lambda text: text.replace(" ", "  "),
    lambda text: text.replace("\n", "\r"), lambda text: "\ufeff" + text.replace("\n", " \r\n"),
], ids=["trailing", "leading", "blank", "doubled", "cr", "bom"])
def test_stray_spaces_change_nothing(save):
    write_kernel_recording()
    Path("list").write_text("inner\nother\n")
    Path("config").write_text("[report]\nsort_order = symbol\n")
    words = "report", "--kallsyms", "kallsyms", "-S", "file://list"
    clean = hotlens(*words, env={"PERF_CONFIG": "config"})
    for path in map(Path, ["list", "config", "kallsyms"]):
        path.write_text(save(path.read_text()))
    saved = hotlens(*words, env={"PERF_CONFIG": "config"})
    assert "inner" in clean.stdout and "Command" not in clean.stdout
    assert (saved.stdout, saved.stderr) == (clean.stdout, clean.stderr)


def test_kallsyms_is_an_input():
    write_kernel_recording()
    os.chmod("kallsyms", 0o600)
    words = "export", "--format", "folded", "--kallsyms", "kallsyms", "-o"
    hotlens(*words, "out")
    assert mode("out") == 0o600
    assert "is the input" in hotlens(*words, "kallsyms", status=1).stderr


def test_the_cache_is_private(perf_events, here):
    hotlens("record", "-e", "cpu-clock", "--buildid-all", "true", env={"HOME": str(here)})
    made = [path for path in here.rglob("*") if not path.is_symlink()]
    assert any(path.name == "elf" for path in made)
    assert {mode(path) & 0o077 for path in made} == {0}


@as_root
@pytest.mark.parametrize("named", ["src/work.dwo", "bin/work.debug"])
def test_a_debug_file_must_be_readable_by_the_owner_of_the_binary(named):
    make_program("-gsplit-dwarf")
    run(need("objcopy"), "--only-keep-debug", "bin/work", "bin/work.debug")
    run("objcopy", "--strip-debug", "--add-gnu-debuglink=bin/work.debug", "bin/work")
    os.chown("bin/work", STRANGER, STRANGER)
    content = Path(named).read_bytes()
    hotlens("bundle", "-o", "public")
    os.chmod(named, 0o600)
    assert f"{named} is not used" in hotlens("bundle", "-o", "private").stderr
    assert content in unpacked("public") and content not in unpacked("private")


@pytest.mark.parametrize("names", [("bare", "full"), ("full", "bare"), ("bare", "bare", "full")])
def test_merged_bundles_share_their_sources(names):
    make_program()
    hotlens("bundle", "--no-source", "-o", "bare")
    hotlens("bundle", "-o", "full")
    shutil.rmtree("src")
    assert NOTE in hotlens("annotate", "--stdio", *(f"--input={name}" for name in names)).stdout
