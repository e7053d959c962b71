#!/usr/bin/python3
"""Draws docs/browser.svg from the screen of the built program, on the bundled recording."""
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/e2e"))
from terminal import Terminal  # type: ignore  # noqa: E402

COLUMNS, ROWS = 116, 25
WIDTH, HEIGHT, MARGIN = 8.4, 18, 12
PAPER, INK = "#1b1e24", "#d4d7dd"
COLORS = {31: "#f0716f", 32: "#8fce7a", 35: "#cf8ee8", 36: "#5fc1d0"}
# Fonts leave gaps between these, so they are drawn: up, down, left, right.
STROKES = {"│": "ud", "─": "lr", "┌": "dr", "╭": "dr", "└": "ur", "╰": "ur"}


def capture() -> str:
    os.environ["LC_ALL"] = "C.UTF-8"
    with Terminal("annotate", "-q", "-i", "examples/arm64/flat.data", "--symfs",
                  "examples/arm64/symfs", "--prefix", "examples", "inlined", cwd=ROOT,
                  size=(COLUMNS, ROWS), env={"NO_COLOR": "", "PERF_CONFIG": os.devnull}) as browser:
        browser.press(see="Hottest loops")
        browser.press("S", "/", "b.ne", "Enter", see="┌─→")
        return str(browser.screen("-e", "-N"))


def runs(screen: str) -> Iterator[tuple[int, int, str, set[int]]]:
    """Yields the row, column, text and attributes of each word or sign."""
    attributes: set[int] = set()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([!-~]+| +|[^\x1b])", line):
            for code in map(int, codes.split(";") if codes else []):
                if code == 0:
                    attributes = set()
                elif code in COLORS or code == 39:
                    attributes = attributes - COLORS.keys() | {code}
                else:
                    attributes = attributes | {code}
            if text:
                yield row, column, text, attributes
            column += len(text)


def draw(row: int, column: int, text: str, attributes: set[int]) -> str:
    x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
    color = PAPER if 7 in attributes else next(
        (COLORS[code] for code in attributes if code in COLORS),
        "#7d8490" if 2 in attributes else INK)
    if text in STROKES:
        ends = {"u": f"v{-HEIGHT / 2}", "d": f"v{HEIGHT / 2}",
                "l": f"h{-WIDTH / 2}", "r": f"h{WIDTH / 2}"}
        path = "".join(f"M{x + WIDTH / 2:.1f} {y + HEIGHT / 2}{ends[end]}" for end in STROKES[text])
        return f'<path d="{path}" stroke="{color}"/>'
    weight = ' font-weight="bold"' if 1 in attributes else ""
    return f'<text x="{x:.1f}" y="{y + 13.5}" fill="{color}"{weight}>{escape(text)}</text>'


def main() -> None:
    words = list(runs(capture()))
    bars = {}
    for row, column, text, attributes in words:
        if 7 in attributes:
            bars[row] = column + len(text)
    width, height = round(COLUMNS * WIDTH + 2 * MARGIN), ROWS * HEIGHT + 2 * MARGIN
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             f'viewBox="0 0 {width} {height}" font-size="14" '
             'font-family="DejaVu Sans Mono, Menlo, Liberation Mono, monospace">',
             f'<rect width="{width}" height="{height}" rx="6" fill="{PAPER}"/>']
    parts += [f'<rect x="{MARGIN}" y="{MARGIN + row * HEIGHT}" width="{end * WIDTH:.1f}" '
              f'height="{HEIGHT}" fill="{INK}"/>' for row, end in bars.items()]
    parts += [draw(*word) for word in words if word[2].strip()]
    (ROOT / "docs/browser.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
