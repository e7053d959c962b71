"""Scores `hotlens why` on kernels whose cause is proved by a fix.

The rules were tuned on kernels/known.*, and kernels/later.* were written afterwards. A kernel whose
fix gains less than 1.3 times on this machine is not scored.
"""
from __future__ import annotations

import argparse
import gzip
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

KERNELS = Path(__file__).resolve().parent / "kernels"
C_FLAGS = ["-O2", "-g", "-fno-math-errno", "-pthread"]
COMPILERS = {
    ".c": [["gcc", *C_FLAGS], ["clang", *C_FLAGS]],
    ".cpp": [["g++", "-std=c++17", *C_FLAGS], ["clang++", "-std=c++17", *C_FLAGS]],
    ".rs": [["rustc", "-O", "-g", "--edition=2021"]],
}
LEAST_GAIN = 1.3
# What SQLite's amalgamation gives, in bytes.
REMARK_SIZES = {"gcc": 302_000_000, "clang": 182_000_000}


def output(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def judge(hotlens: Path, program: Path, name: str, cause: str) -> str:
    """Prints a kernel's line, and returns right, wrong, unknown or unproved."""
    data = program.with_name(f"{program.name}-{name}.data")
    stopwatch = float(output(hotlens, "record", "-q", "-g", "-o", data, program, name))
    gain = None if cause == "none" else stopwatch / float(output(program, name, "fixed"))
    first = json.loads(output(hotlens, "why", "--json", "-i", data))["findings"][0]
    verdict = ("unproved" if gain and gain < LEAST_GAIN else "right" if first["cause"] == cause
               else "unknown" if first["cause"] == "unknown" else "wrong")
    timed = ""
    # Only gcc leaves these loops rolled, so that an iteration is one of the source.
    if "measured" in "".join(first["evidence"]) and program.name.endswith(("-gcc", "-g++")):
        timed = (f"{first['iteration_ns']:.2f} ns, {first['iteration_ns'] / stopwatch - 1:+.0%} "
                 "against the stopwatch (target 10%)")
    print(f"{program.name:18} {name:18} {cause:15} {f'{gain:.1f}x' if gain else '':>7} "
          f"{verdict:8} {first['rule']:20} {timed}", flush=True)
    return verdict


def score(hotlens: Path, folder: Path, group: str, wanted: list[str]) -> None:
    verdicts = []
    for source in sorted(KERNELS.glob(f"{group}.*")):
        kernels = [(name, cause) for name, cause
                   in re.findall(r'KERNEL\((\w+), "(.*?)"\)', source.read_text())
                   if not wanted or name in wanted or group in wanted]
        for compiler in COMPILERS[source.suffix]:
            if kernels and not shutil.which(compiler[0]):
                print(f"{compiler[0]} is not installed")
            elif kernels:
                program = folder / f"{group}-{compiler[0]}"
                output(*compiler, source, "-o", program, "-lm")
                verdicts += [judge(hotlens, program, *kernel) for kernel in kernels]
    counts = {verdict: verdicts.count(verdict) for verdict in sorted(set(verdicts))}
    if counts:
        print(f"{group}: {counts}; the target is 90% right of the proved\n")


def cpu_seconds(*words: str | Path) -> float:
    """The least of five runs."""
    def once() -> float:
        child = subprocess.Popen(words, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, words)
        return float(usage.ru_utime + usage.ru_stime)
    return min(once() for _ in range(5))


def time_against_report(hotlens: Path, folder: Path) -> None:
    data = folder / "python.data"
    output(hotlens, "record", "-q", "-g", "-F", "20000", "-o", data, "python3-dbg", "-c",
           "from json import *\nfor i in range(3000): loads(dumps([str(k) for k in range(300)]))")
    why, report = (cpu_seconds(hotlens, command, "-q", "-i", data) for command in ("why", "report"))
    print(f"why {why:.3f} s, report {report:.3f} s: {why / report:.2f} times; the target is 2")


def time_remarks(hotlens: Path, folder: Path, compiler: str) -> None:
    """The records of the kernels are repeated up to the size of SQLite's."""
    place = folder / f"remarks-{compiler}"
    place.mkdir(exist_ok=True)
    subprocess.run([compiler, *C_FLAGS, "-fsave-optimization-record", KERNELS / "known.c", "-lm"],
                   check=True, cwd=place)
    output(hotlens, "record", "-q", "-g", "-o", place / "data", place / "a.out", "float_sum")
    command: list[str | Path] = [hotlens, "why", "-i", place / "data", "--remarks", place]
    small = cpu_seconds(*command)
    records = next(place.glob("*.opt*"))
    if compiler == "gcc":
        inner = gzip.decompress(records.read_bytes()).strip()[1:-1]
        copies = [inner] * (REMARK_SIZES[compiler] // len(inner) + 1)
        records.write_bytes(gzip.compress(b"[" + b", ".join(copies) + b"]", 1))
    else:
        whole = records.read_bytes()
        records.write_bytes(whole * (REMARK_SIZES[compiler] // len(whole) + 1))
    print(f"{REMARK_SIZES[compiler] // 10**6} MB of {compiler}'s records add "
          f"{cpu_seconds(*command) - small:.2f} s; the target is 1")
    records.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--folder", type=Path, help="keep the programs and recordings here")
    parser.add_argument("names", nargs="*", help="kernels, known, later or speed; all by default")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        hotlens, folder = options.build.resolve() / "hotlens", options.folder or Path(temporary)
        for group in ("known", "later"):
            score(hotlens, folder, group, options.names)
        if not options.names or "speed" in options.names:
            time_against_report(hotlens, folder)
            for compiler in filter(shutil.which, REMARK_SIZES):
                time_remarks(hotlens, folder, compiler)


if __name__ == "__main__":
    main()
