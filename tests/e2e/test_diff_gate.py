"""diff --fail-above with default options, over many seeded trials on a machine that drifts."""
import collections
import functools
import random
import re

import pytest
from diff_support import document, made_up, rows
from harness import hotlens

PASS, UNDECIDED, REGRESSION = 0, 1, 2
COSTS = (2400, 1500, 1200, 900, 600, 300, 100, 40)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all tests, so that they share the recordings that they have in common."""
    return tmp_path_factory.mktemp("runs")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def slow(*cases):
    return [pytest.param(*case, marks=pytest.mark.slow) for case in cases]


def losing(count):
    return f"record type=2 words=100,{count}\n" if count else ""


@functools.cache
def one_run(folder, seed, drift, one, rest, costs, lost):
    chance = random.Random(seed)
    speed = chance.uniform(1, 1 + drift)
    means = [cost * speed * chance.gauss(1, 0.01) * (one if i == 1 else rest)
             for i, cost in enumerate(costs)]
    counts = {f"g{i}": round(chance.gauss(mean * (1 - lost), (mean * (1 - lost)) ** 0.5))
              for i, mean in enumerate(means)}
    return made_up(folder / f"{seed}-{drift}-{one}-{rest}-{len(costs)}-{lost}", counts,
                   more=losing(round(sum(means) * lost)))


def trial(folder, seed, runs=5, drift=0.4, one=1, rest=1, costs=COSTS, lost=(0, 0)):
    """In the new runs g1 costs `one` times as much, and the others `rest` times."""
    old = [one_run(folder, 100 * seed + i, drift, 1, 1, costs, lost[0]) for i in range(runs)]
    new = [one_run(folder, 100 * seed + 50 + i, drift, one, rest, costs, lost[1])
           for i in range(runs)]
    return ["--symfs", folder, *old, "--vs", *new]


def gate(*words, status=None):
    return hotlens("diff", "--fail-above", 5, *words, status=status)


def statuses(folder, trials=20, **world):
    return collections.Counter(gate(*trial(folder, seed, **world)).returncode
                               for seed in range(trials))


@pytest.mark.parametrize("runs, drift, rest", [
    (5, 0.4, 1), *slow((5, 0, 1), (5, 0.1, 1), (10, 0.4, 1), (5, 0.4, 0.9))])
def test_a_function_that_is_a_fifth_slower_is_caught(folder, runs, drift, rest):
    assert statuses(folder, runs=runs, drift=drift, one=1.2, rest=rest)[REGRESSION] >= 19


@pytest.mark.parametrize("rest", [1, 0.9])
@pytest.mark.parametrize("runs, drift", [
    (1, 0.4), (5, 0.4), *slow((3, 0.4), (5, 0), (5, 0.1), (10, 0.4))])
def test_an_unchanged_function_is_not_blamed(folder, runs, drift, rest):
    seen = statuses(folder, runs=runs, drift=drift, rest=rest)
    assert seen[REGRESSION] <= 1
    assert seen[PASS] >= (19 if drift < 0.4 or runs == 10 else 10)


@pytest.mark.slow
def test_a_proven_gain_of_the_others_is_no_regression(folder):
    assert statuses(folder, rest=0.6)[PASS] >= 19


@pytest.mark.parametrize("runs, drift, factor", [(3, 0, 1.15), (5, 0.1, 1.2), (10, 0.4, 1.3),
                                                 (1, 0.1, 2)])
def test_everything_slower_fails(folder, runs, drift, factor):
    assert statuses(folder, 8, runs=runs, drift=drift, one=factor, rest=factor) == {REGRESSION: 8}


@pytest.mark.slow
@pytest.mark.parametrize("world", [dict(runs=3, one=1.25, rest=1.25),
                                   dict(one=1.4, costs=(500, 3000))])
def test_a_large_rise_that_cannot_be_proven_does_not_pass(folder, world):
    assert statuses(folder, **world)[PASS] <= 1


def test_the_message_gives_both_changes(folder):
    words = next(words for words in (trial(folder, seed, one=1.2) for seed in range(20))
                 if rows(*words)["g1"]["changes"][0]["verdict"] == "noise")
    said = gate(*words, status=REGRESSION).stderr
    assert re.search(r"a regression of more than 5%: \[JIT\] \[.\] g1 .*~ noise; against the "
                     r"other functions of the same runs \+", said)
    for more in [], ["-S", "g1"]:
        change = rows("--fail-above", 5, *words, *more, status=REGRESSION)["g1"]["changes"][0]
        assert 15 < change["against_others"]["change_percent"] < 25
        assert change["before"] == rows(*words)["g1"]["changes"][0]["before"]


def test_runs_that_rule_out_nothing_are_an_error(here):
    for name, count in dict(a0=1000, a1=1600, b0=1100, b1=1500).items():
        made_up(here / name, dict(f=count))
    words = "--symfs . a0 a1 --vs b0 b1".split()
    done = gate(*words, status=UNDECIDED)
    assert "cannot even rule out a rise of 20%" in done.stderr and "[.] f" in done.stdout
    assert document("--fail-above", 5, *words, status=UNDECIDED)["gate"]["undecided"] == 1
    for limit in 0, 1000:
        hotlens("diff", "--fail-above", limit, *words)


@pytest.mark.parametrize("lost", [(0, 0.2), (0.2, 0), (0.1, 0.3)])
def test_lost_samples_are_no_change_and_no_pass(folder, lost):
    words = trial(folder, 0, drift=0, lost=lost)
    table = document(*words)["tables"][0]
    assert abs(table["total"]["changes"][0]["change_percent"]) < 3
    assert {row["changes"][0]["verdict"] for row in table["rows"]} == {"noise"}
    assert "lost too many samples" in gate(*words, status=UNDECIDED).stderr
    gate(*trial(folder, 0, drift=0, lost=lost, one=1.2, rest=1.2), status=REGRESSION)


def test_samples_lost_from_one_function_are_not_its_gain(here):
    made_up(here / "a", dict(f=4000, g=4000))
    made_up(here / "b", dict(f=1000, g=4000), more=losing(3000))
    assert {row["changes"][0]["verdict"] for row in rows("--symfs", ".", "a", "b").values()} == \
        {"noise"}


def test_a_few_lost_samples_change_no_outcome(folder):
    gate(*trial(folder, 0, drift=0, lost=(0.002, 0.002)), status=PASS)
    gate(*trial(folder, 0, one=1.2, lost=(0.002, 0.002)), status=REGRESSION)
