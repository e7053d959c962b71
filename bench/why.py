"""Scores `hotlens why` on kernels whose cause is proved by a fix.

The rules were tuned on kernels/known.*, and kernels/later.* were written afterwards. A kernel whose
fix gains less than 1.3 times on this machine is not scored.
"""
from __future__ import annotations

import argparse
import json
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
    timed = f"{first['iteration_ns']:.2f} ns, stopwatch {stopwatch:.2f}" \
        if first["iteration_ns"] else ""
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
                output(*compiler, source, "-o", program, *([] if source.suffix == ".rs" else ["-lm"]))
                verdicts += [judge(hotlens, program, *kernel) for kernel in kernels]
    counts = {verdict: verdicts.count(verdict) for verdict in sorted(set(verdicts))}
    print(f"{group}: {counts}; the target is 90% right of the proved\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--folder", type=Path, help="keep the programs and recordings here")
    parser.add_argument("names", nargs="*", help="kernels, or known or later; all by default")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for group in ("known", "later"):
            score(options.build.resolve() / "hotlens", options.folder or Path(temporary), group,
                  options.names)


if __name__ == "__main__":
    main()
