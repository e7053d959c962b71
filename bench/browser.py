"""Times the browser in a pseudo-terminal: its first screen, and its answer to each key."""
from __future__ import annotations

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path

from cases.profiles import REPORT, SELF, WORKLOADS, sampled
from model import Case, Place, Recording, run
from run import add_place_options, enter_place, measure, prepare, print_row
from screens import Terminal, Times

RUNS = 3
KEY_TARGET = 0.050
OWN_CODE_TARGET = 1.2
INSTRUCTIONS = 30000
DOWN, PAGE, END, HOME = "\x1bOB", "\x1b[6~", "\x1bOF", "\x1bOH"

REPORT_KEYS = {
    "Down": DOWN, "PgDn": PAGE, "End": END, "Home": HOME, "+": "+", "C": "C", "e": "e", "E": "E",
    "C after E": "C", "c": "c", "c, Enter": DOWN + "\r", "q": "q", "d": "d", "d again": "d",
    "t": "t", "t again": "t", "F": "F", "T": "T", "q from T": "q", "a on the first row": HOME + "a",
    "q from a": "q", "W": "W", "W again": "W", "G": "G", "Down in the graph": DOWN,
    "zoom in the graph": DOWN + "\r", "search in the graph": "/Scavenger\r",
    "O in the graph": "O", "O again in the graph": "O", "q from G": "q",
    "O": "O", "O again": "O",
    "L": "L1\r", "/": "/Scavenger\r", "a": "a",
}
FOLDED_KEYS = {"a": "a", "q from a": "q", "O": "O", "O again": "O"}
EARLY_KEYS = {"d": "d", "d again": "d", "/": "/Scavenger\r", "a": "a"}
CODE_KEYS = {
    "Down": DOWN, "PgDn": PAGE, "End": END, "H": "H", "Tab": "\t", "o": "o", "t": "t", "s": "s",
    "s again": "s", "/ with no match": "/nowhere\r", "L": "L", "Enter": "\r", "I": "I", "q": "q",
    "S": "S", "v": "v", "Down in the source": DOWN,
}


def make_node(place: Place, path: Path) -> None:
    """With the names of the script's functions, without which there is no own code to fold into."""
    run(place.build / "hotlens", "record", "-q", "-g", "--jit", "-F", "20000", "-e", "cpu-clock",
        "-o", path, "--", "node", WORKLOADS / "runtime.js", "30")


def make_huge(place: Place, path: Path) -> None:
    """One function of loops and inlined calls; each call is ten instructions or more."""
    source, binary = place.folder / "huge.c", place.folder / "huge"
    calls = [f"\t\tcell = mix(cell, {step});\n" for step in range(INSTRUCTIONS // 10)]
    steps = "".join(f"\tfor (int i = 0; i < n; i++) {{\n{''.join(calls[at:at + 20])}\t}}\n"
                    for at in range(0, len(calls), 20))
    source.write_text("volatile unsigned cell;\n"
                      "static inline __attribute__((always_inline))\n"
                      "unsigned mix(unsigned x, unsigned k) { return (x ^ x >> 7) * 77 + k; }\n"
                      f"__attribute__((noinline)) void huge(int n) {{\n{steps}}}\n"
                      "int main(int n, char **v) { for (int i = 0; i < 2000; i++) huge(n + 7); }\n")
    run("clang-19", "-O0", "-g", source, "-o", binary)
    sampled(path.name, str(binary)).make(place, path)


def time_keys(command: Sequence[str], keys: dict[str, str],
              last_text: bytes = b"") -> dict[str, Times]:
    times: dict[str, list[Times]] = {}
    for _ in range(RUNS):
        browser = Terminal(command)
        figures = {"first screen": browser.wait_for(b"Samples"),
                   **({"full report": browser.wait_for(last_text)} if last_text else {}),
                   **{f"key {name}": browser.press(keys[name]) for name in keys}}
        browser.close()
        for name, seconds in figures.items():
            times.setdefault(name, []).append(seconds)
    return {name: (statistics.median(wall for wall, _ in figures),
                   statistics.median(cpu for _, cpu in figures))
            for name, figures in times.items()}


def print_times(work: str, times: dict[str, Times], first_screen_target: float | None) -> None:
    for name, (seconds, cpu) in times.items():
        target = KEY_TARGET if name.startswith("key ") else \
            first_screen_target if name == "first screen" else None
        verdict = [f"{target * 1000:.0f} ms", "met" if seconds <= target else "missed"] \
            if target else ["", ""]
        print_row(work, name, f"{seconds * 1000:.1f} ms", f"{cpu * 1000:.1f} ms", *verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_place_options(parser)
    place = enter_place(parser.parse_args())
    hotlens = str(place.build / "hotlens")
    print_row("Browser", "Step", "Time", "CPU", "Target", "")
    print_row(*["---"] * 6)
    node = prepare(Case("", Recording("node-named.data", make_node), [], 0), place)
    text = measure([hotlens, *SELF, "-g", "none", *node], 60, False)
    print_times("Node.js", time_keys([hotlens, "report", *node], REPORT_KEYS, b"Children"),
                text.seconds if text else None)
    print_times("Node.js, from the first screen on",
                time_keys([hotlens, "report", *node], EARLY_KEYS), None)
    print_times("Node.js, opened with --own-code",
                time_keys([hotlens, "report", "--own-code", *node], FOLDED_KEYS), None)
    plain, own = (measure([hotlens, *REPORT, "-g", "none", word, *node], 60, False)
                  for word in ("--no-own-code", "--own-code"))
    if plain and own:
        ratio = own.seconds / plain.seconds
        print_row("Node.js", "--own-code against the plain report", f"{ratio:.2f} times", "",
                  f"{OWN_CODE_TARGET} times", "met" if ratio <= OWN_CODE_TARGET else "missed")
    huge = prepare(Case("", Recording("huge.data", make_huge), [], 0), place)
    print_times(f"{INSTRUCTIONS:,} instructions",
                time_keys([hotlens, "report", *huge], {"a": "a", **CODE_KEYS}), None)


if __name__ == "__main__":
    main()
