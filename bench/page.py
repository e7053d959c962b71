"""Makes the HTML page of the Node.js recording, and times it in Chromium."""
from __future__ import annotations

import argparse
import shutil
import statistics
import sys

from cases.profiles import NODE
from model import ROOT, Case
from run import add_place_options, enter_place, measure, prepare, print_row

sys.path.insert(0, str(ROOT / "tests/e2e"))

Times = tuple[float, float]  # wall time, and the CPU time of the page's process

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


def time_steps(page: str) -> dict[str, Times]:
    """In a new browser, so that nothing is cached."""
    from chromium import Chromium  # type: ignore
    with Chromium() as browser:
        command = browser.driver.execute_cdp_cmd
        command("Page.addScriptToEvaluateOnNewDocument", {"source": WATCH})
        command("Performance.enable", {})

        def shown_since(start: Times) -> Times:
            shown = browser.settle().script("return shownAt") / 1000
            metrics = command("Performance.getMetrics", {})["metrics"]
            cpu = next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")
            return shown - start[0], cpu - start[1]

        browser.open(page)
        times = {"open": shown_since((0, 0))}
        for name, state in STEPS.items():
            _, cpu = shown_since((0, 0))
            start = browser.script("location.hash = arguments[0]; return performance.now()", state)
            times[name] = shown_since((start / 1000, cpu))
        if complaints := browser.complaints():
            sys.exit(f"the page complains: {complaints}")
    return times


def judged(value: float, target: int, unit: str) -> list[str]:
    return [f"{target} {unit}", "met" if value < target else "missed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_place_options(parser)
    place = enter_place(parser.parse_args())
    page = place.folder / "node.html"
    node = prepare(Case("", NODE, [], 0), place)
    written = measure([str(place.build / "hotlens"), "html", *node, "-o", str(page)], 120, False)
    if not written or written.stopped:
        sys.exit("hotlens html failed")
    print_row("HTML page of Node.js", "Measured", "CPU", "Target", "")
    print_row(*["---"] * 5)
    print_row("write", str(written), "", "", "")
    size = page.stat().st_size / 1e6
    print_row("size", f"{size:.1f} MB", "", *judged(size, SIZE_TARGET, "MB"))
    if not shutil.which("chromedriver"):
        print_row("open", "", "", "", "not measured: Chromium is not installed")
        return
    runs = [time_steps(str(page)) for _ in range(RUNS)]
    for name in runs[0]:
        wall, cpu = (statistics.median(times[name][kind] for times in runs) for kind in (0, 1))
        verdict = judged(wall, OPENING_TARGET, "s") if name == "open" else ["", ""]
        print_row(name, f"{wall:.2f} s", f"{cpu:.2f} s", *verdict)


if __name__ == "__main__":
    main()
