#!/usr/bin/python3
"""Draws docs/page.png: records examples/shapes.c, and photographs two views of its page."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/e2e"))
from chromium import Chromium  # type: ignore  # noqa: E402

HOTLENS = Path(os.environ.get("HOTLENS_BUILD", ROOT / "build")).resolve() / "hotlens"
WIDTH, UPPER, LOWER = 1200, 500, 580


def make_page(folder: Path) -> Path:
    (folder / "shapes.c").write_bytes((ROOT / "examples/shapes.c").read_bytes())
    commands: list[list[str | Path]] = [
        ["gcc", "-O2", "-g", "-pthread", "-fdebug-prefix-map=/proc/self/cwd=.", "shapes.c", "-o",
         "shapes"],
        [HOTLENS, "record", "-e", "cpu-clock:u", "--call-graph", "dwarf",
         "./shapes", "cpu", "5000"],
        [HOTLENS, "html"],
    ]
    for command in commands:
        subprocess.run(command, check=True, cwd=folder,
                       env={**os.environ, "HOME": str(folder), "PWD": "/proc/self/cwd"})
    return folder / "profile.html"


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Chromium() as browser:
        folder = Path(name)
        page = make_page(folder)
        browser.open(page, size=(WIDTH, UPPER)).drag("#timeline", 0.15, 0.6)
        browser.driver.save_screenshot(str(folder / "upper.png"))
        browser.open(page, size=(WIDTH, LOWER), dark=True, view="function", function="inlined")
        browser.driver.save_screenshot(str(folder / "lower.png"))
        (folder / "both.html").write_text(
            '<body aria-busy="false" style="margin: 0; display: grid">'
            '<img src="upper.png"><img src="lower.png">')
        browser.open(folder / "both.html", size=(WIDTH, UPPER + LOWER))
        browser.driver.save_screenshot(str(ROOT / "docs/page.png"))


if __name__ == "__main__":
    main()
