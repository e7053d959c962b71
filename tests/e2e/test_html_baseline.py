"""html --baseline against diff: the two match the same functions and give them one margin."""
from collections import Counter

import pytest

from diff_support import document, sampled, symbols
from harness import build
from html_support import blocks, make_page, varying_periods


def page_of(folder, old, new, *words):
    return make_page(folder, "--baseline", old, "-i", new, *words)


def own_sums(page, column):
    """For the baseline and then the recording: a column's sum by the function that is shown."""
    data = blocks(page)["samples"]
    sums, node, rows = [Counter(), Counter()], 0, data["rows"]
    for step, event, value in zip(rows["step"], rows["event"], rows[column]):
        node += step
        function = data["frames"]["function"][data["nodes"]["frame"][node]]
        shown = data["functions"]["match"][function]
        sums[not data["events"][event]["isHidden"]][
            shown, data["functions"]["name"][shown]] += value
    return sums


@pytest.mark.parametrize("seed", range(3))
def test_the_page_holds_the_squares_that_give_diffs_margin(tmp_path, seed):
    words = varying_periods(tmp_path, seed, kind=seed % 2)
    page = page_of(tmp_path, *words)
    periods, squares = own_sums(page, "period"), own_sums(page, "squares")
    found = {}
    for function in periods[0]:
        before, after = (side[function] for side in periods)
        a, b = (squares[side][function] / periods[side][function] for side in (0, 1))
        variance = max(a * (before + a) + b * (after + b), before * b + after * a)
        found[function[1]] = pytest.approx(1.959964 * variance**0.5, rel=1e-6)
    assert found == {row["keys"]["symbol"]: row["changes"][0]["high"] - row["changes"][0]["change"]
                     for row in document(*words)["tables"][0]["rows"]}


def test_the_page_matches_what_diff_matches(tmp_path):
    """The binary is renamed, and has two static functions of one name."""
    for name in "one", "two":
        (tmp_path / f"{name}.c").write_text(
            f"static int __attribute__((noipa)) work(void) {{ return {len(name) + ord(name[0])}; }}"
            f"int {name}(void) {{ return work() + 1; }}\n" +
            "int main(void) {}\n" * (name == "one"))
    for side, counts in ("old", (100, 200)), ("new", (100, 900)):
        app = build(tmp_path / "one.c", tmp_path / f"{side}-app", tmp_path / "two.c",
                    "-pie", "-fPIE")
        sampled(tmp_path / side, (app, dict(zip(symbols(app)["work"], counts))))
    before, after = own_sums(page_of(tmp_path, tmp_path / "old", tmp_path / "new"), "samples")
    rows = document(tmp_path / "old", tmp_path / "new")["tables"][0]["rows"]
    assert sorted([before[function], after[function]] for function in before | after) == sorted(
        [side["runs"][0]["samples"] for side in row["sides"]] for row in rows) == [
            [100, 100], [200, 900]]
