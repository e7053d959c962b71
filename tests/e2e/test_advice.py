"""Notes and refusals name the real cause, and a remedy that works."""
import pytest

from harness import corpus, hotlens, shapes


def traced(kind):
    folder = corpus(f"synthetic/{kind}")
    return ["-i", folder / "perf.data", "--symfs", folder / "symfs"]


@pytest.mark.parametrize("command", ["report", "annotate"])
@pytest.mark.parametrize("kind, options, notes", [
    ("pt", "", 0), ("pt", "--itrace=i1000", 1), ("pt", "--itrace=i1us", 1), ("etm", "", 0),
    ("pt", "--itrace=i1000i", 0), ("etm", "--itrace=i1000", 0), ("etm", "--itrace=b", 0),
    ("pt", "--exact", 0), ("etm", "--exact", 0)])
def test_misleading_periods_get_one_note(command, kind, options, notes):
    said = hotlens(command, "--stdio", *options.split(), *traced(kind)).stderr
    assert said.count("--itrace=i ") == said.count("--exact") == notes


def test_filters_are_blamed_only_if_given():
    def said(*words):
        return hotlens("report", "--stdio", *words).stderr
    assert "check the filters" in said("-c", "absent", *traced("etm"))
    assert "add i or b" in said("--itrace=g", *traced("etm"))
    without_code = said(*traced("etm")[:2])
    assert "gave no samples" in without_code and "filters" not in without_code


@pytest.mark.parametrize("kind, options, words", [
    ("etm", "-C 0", "--per-thread"), ("etm", "--time 10%/1", "timestamps"),
    ("pt", "--itrace=i9iZ --time 10%/1", "take Z out")])
def test_filters_that_a_trace_cannot_serve(kind, options, words):
    assert words in hotlens("report", *options.split(), *traced(kind), status=1).stderr


@pytest.mark.parametrize("option", ["--exact", "--itrace=i1i"])
def test_a_missing_trace_points_at_our_recorder(option):
    assert "hotlens record" in hotlens("report", option, *shapes("arm64"), status=1).stderr


def test_xed_points_at_our_disassembler():
    assert "--insn-trace=disasm" in hotlens("script", "--xed", status=None).stderr


@pytest.mark.parametrize("command", ["mem", "c2c"])
def test_memory_events_are_listed_and_ldlat_needs_loads(command):
    assert "spe-store" in hotlens(command, "record", "-e", "list").stdout
    done = hotlens(command, "record", "-e", "ldlat-stores", "--ldlat", 50, "--dry-run", status=1)
    assert "only stores" in done.stderr


def test_a_configured_graph_style_asks_for_no_graphs(tmp_path):
    (tmp_path / "config").write_text("[call-graph]\norder = callee\nthreshold = 1\n")
    env = {"PERF_CONFIG": str(tmp_path / "config")}
    assert "no call stacks" not in hotlens("report", *shapes("arm64"), env=env).stderr
    assert "no call stacks" in hotlens("report", "-g", "graph", *shapes("arm64"), env=env).stderr
