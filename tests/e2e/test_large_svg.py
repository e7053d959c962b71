"""An SVG stays small and quick to open whatever the recording, and keeps its totals."""
import random
from collections import Counter

import pytest
from export_readers import svg_boxes
from harness import hotlens, make_recording, need
from toy import BASE, CHAINED, PROCESS, USER

LIMIT = 5_000_000


def draw(folder, names, stacks, *words):
    """Each stack is of indices in `names`, outermost first, and has one sample."""
    (folder / "tmp").mkdir()
    (folder / "tmp/perf-1.map").write_text(
        "".join(f"{BASE + index * 4:x} 4 {name}\n" for index, name in enumerate(names)))
    script = f"event name=cpu-clock fields={CHAINED}\n{PROCESS}"
    for stack, count in Counter(stacks).items():
        chain = [str(BASE + index * 4 + 2) for index in reversed(stack)]
        script += f"sample ip={chain[0]} chain={USER},{','.join(chain)} period=1 count={count}\n"
    data = make_recording(folder / "perf.data", script)
    hotlens("export", "-i", data, "--symfs", folder, "-o", folder / "a.svg", *words)
    assert (folder / "a.svg").stat().st_size < LIMIT
    return folder / "a.svg"


@pytest.mark.slow
@pytest.mark.parametrize("count, depth, length, width", [
    (3000, 30, 8, 1200), (3000, 30, 8, 100000), (40, 30, 20000, 1200)])
def test_every_drawn_box_has_its_whole_total(tmp_path, count, depth, length, width):
    chance = random.Random(count)
    names = [f"f{index}".ljust(length, "&") for index in range(200)]
    stacks = [(chance.randrange(3), *chance.choices(range(3, 200), k=depth)) for _ in range(count)]
    stacks += stacks[:5] * 3
    path = draw(tmp_path, names, stacks, "--width", width)
    boxes = svg_boxes(path)
    assert "too narrow to draw" in path.read_text() and 5 <= len(boxes) <= 5 * width
    totals = Counter(stack[:end] for stack in stacks for end in range(1, depth + 2))
    true = Counter((len(stack), names[stack[-1]], total) for stack, total in totals.items())
    drawn = Counter(((boxes[0].y - box.y) // 16 - 1, box.name, box.samples) for box in boxes[2:])
    assert boxes[0].samples == len(stacks) and not drawn - true
    assert min(total for *_, total in drawn) >= max(total for *_, total in true - drawn)


@pytest.mark.slow
def test_a_search_has_each_names_share_when_the_narrow_boxes_do_not_fit(tmp_path):
    chromium = pytest.importorskip("chromium", reason="python3-selenium is not installed")
    need("chromium"), need("chromedriver")
    chance = random.Random(1)
    names = [f"f{index}.".ljust(12000, "x") for index in range(500)]
    stacks = [(0, chance.randrange(1, 4), *chance.choices(range(1, 500), k=6)) for _ in range(2000)]
    stacks[:200] = [(*stack, 2) for stack in stacks[:200]]
    path = draw(tmp_path, names, stacks)
    with chromium.Chromium() as browser:
        browser.driver.get(path.as_uri())
        browser.find("#search").click()
        browser.driver.switch_to.alert.send_keys("f2.")
        browser.driver.switch_to.alert.accept()
        words, _, share = browser.text("#search").rpartition(" ")
        assert words == "f2.: at least"
        assert float(share[:-1]) == pytest.approx(sum(2 in one for one in stacks) / 20, abs=0.06)
