"""Makes the HTML page of the Node.js recording, and times it in Chromium."""
from __future__ import annotations

import argparse
import statistics
import sys

from cases.profiles import NODE
from model import ROOT, Case
from run import add_place_options, enter_place, measure, prepare, print_row

sys.path.insert(0, str(ROOT / "tests/e2e"))
from chromium import Chromium  # type: ignore  # noqa: E402

RUNS = 5
SIZE_TARGET, OPENING_TARGET = 15, 2

# Timed by the page's own clock, to the frame that shows the result, without the driver's delays.
WATCH = """new MutationObserver(() => {
    if (document.body?.ariaBusy === "false") window.shownAt = performance.now();
}).observe(document, {subtree: true, attributeFilter: ["aria-busy"]});"""
STEPS = {
    "invert the flame graph": "inverted=1",
    "narrow to a span": "time=5,15",
    "list the functions": "view=functions",
    "annotate the hottest": "view=function",
}


def time_steps(page: str) -> dict[str, float]:
    """In a new browser, so that nothing is cached."""
    with Chromium() as browser:
        browser.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": WATCH})
        times = {"open": browser.open(page).script("return shownAt")}
        for name, state in STEPS.items():
            start = browser.script("location.hash = arguments[0]; return performance.now()", state)
            times[name] = browser.settle().script("return shownAt") - start
        if complaints := browser.complaints():
            sys.exit(f"the page complains: {complaints}")
    return {name: milliseconds / 1000 for name, milliseconds in times.items()}


def judged(value: float, target: int, unit: str) -> list[str]:
    return [f"{value:.2f} {unit}", f"{target} {unit}", "met" if value < target else "missed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_place_options(parser)
    place = enter_place(parser.parse_args())
    page = place.folder / "node.html"
    node = prepare(Case("", NODE, [], 0), place)
    written = measure([str(place.build / "hotlens"), "html", *node, "-o", str(page)], 120, False)
    if not written or written.stopped:
        sys.exit("hotlens html failed")
    print_row("HTML page of Node.js", "Measured", "Target", "")
    print_row(*["---"] * 4)
    print_row("write", str(written), "", "")
    print_row("size", *judged(page.stat().st_size / 1e6, SIZE_TARGET, "MB"))
    runs = [time_steps(str(page)) for _ in range(RUNS)]
    medians = {name: statistics.median(times[name] for times in runs) for name in runs[0]}
    print_row("open", *judged(medians.pop("open"), OPENING_TARGET, "s"))
    for name, seconds in medians.items():
        print_row(name, f"{seconds:.2f} s", "", "")


if __name__ == "__main__":
    main()
