"""annotate on one function of a distribution's kernel, whose DWARF is hundreds of megabytes."""
from __future__ import annotations

import re
import subprocess
from pathlib import Path

from model import Case, Place, Recording, output_of, run

FUNCTION = "tcp_sendmsg_locked"
SAMPLES = 2000


def fetch_vmlinux(vmlinux: Path) -> None:
    """From Debian's debug package, of which nothing is installed."""
    flavour = output_of("dpkg", "--print-architecture").strip()
    package = output_of("apt-cache", "depends", f"linux-image-{flavour}-dbg").split()[-1]
    run("apt-get", "download", package)
    archive = next(Path.cwd().glob(f"{package}_*.deb"))
    partial = vmlinux.with_suffix(".partial")
    with partial.open("wb") as file, subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive],
                                                      stdout=subprocess.PIPE) as members:
        subprocess.run(["tar", "-xO", "--occurrence=1", "--wildcards",
                        "./usr/lib/debug/boot/vmlinux-*"],
                       stdin=members.stdout, stdout=file, check=True)
        members.kill()
    archive.unlink()
    partial.rename(vmlinux)


def make(place: Place, path: Path) -> None:
    vmlinux = place.folder / "vmlinux"
    if not vmlinux.exists():
        fetch_vmlinux(vmlinux)
    symbols = {words[-1]: words for words in map(str.split,
                                                 output_of("nm", "-S", vmlinux).splitlines())}
    text, end, start = (int(symbols[name][0], 16) for name in ("_text", "_etext", FUNCTION))
    listing = output_of("objdump", "-d", "--no-show-raw-insn", f"--start-address={start}",
                        f"--stop-address={start + int(symbols[FUNCTION][1], 16)}", vmlinux)
    addresses = re.findall(r"^([0-9a-f]+):\t", listing, re.MULTILINE)
    script = [f"arch value={output_of('uname', '-m').strip()}",
              "event name=cpu-clock type=1",
              f"mmap pid=0xffffffff mode=1 start={text} size={end - text} offset={text} "
              "path=[kernel.kallsyms]_text",
              *(f"sample mode=1 period=1000 ip=0x{addresses[i * i % len(addresses)]}"
                for i in range(SAMPLES))]
    subprocess.run([place.build / "tests/make_recording", path], input="\n".join(script) + "\n",
                   text=True, check=True)


CASES = [Case("annotate a kernel function", Recording("kernel.data", make),
              ["annotate", "--stdio", "--source", "-k", "vmlinux", FUNCTION], 12)]
