"""Running hotlens under a cap on memory and processor time, and a small program to run it on."""
import functools
import os
import re
import resource

from harness import HOTLENS, build, hotlens, make_recording, run

MEGABYTE = 1 << 20
BASE = 0x400000


@functools.cache
def is_sanitized():
    return bool(re.search(rb"__[at]san_init", HOTLENS.read_bytes()))


def set_caps(megabytes):
    """Mapped inputs do not count as memory. Sanitizers need terabytes, so they get no such cap."""
    resource.setrlimit(resource.RLIMIT_CPU, (60 if is_sanitized() else 10,) * 2)
    if not is_sanitized():
        resource.setrlimit(resource.RLIMIT_DATA, (int(megabytes * MEGABYTE),) * 2)


def capped(*words, megabytes=200, **options):
    is_sanitized()  # here, so that no child has to find out
    return hotlens(words[0], "--jobs", 2, *words[1:], preexec_fn=lambda: set_caps(megabytes),
                   **options)


def small_program(folder, *flags, body="nop; ret", more=""):
    """A program whose one function, `work`, lies at BASE + 0x1000 and at offset 0x1000."""
    (folder / "work.s").write_text(
        f".text\n.globl work\n.type work,%function\nwork: {body}\n.size work,.-work\n{more}\n")
    return build(folder / "work.s", folder / "work", "-nostdlib", "-static", "-Wl,-e,work",
                 "-Wl,--build-id=none,-z,separate-code,-z,max-page-size=4096", *flags)


def samples_in(path, output, count=1, form=(), identity=""):
    size = 0x4000000
    if not identity and os.path.isfile(path):
        identity, size = f"inode={os.stat(path).st_ino} time=0", min(size, os.path.getsize(path))
    return make_recording(output, f"""mmap start={BASE} size={size or 1} path={path} {identity}
        sample ip={BASE + 0x1000} count={count}""", *form)


def objcopy(*words):
    run("objcopy", *words)
