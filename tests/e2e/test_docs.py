"""The README and docs/: their links lead somewhere, and their commands are taken."""
import os
import re
import shlex

import pytest
from harness import HOTLENS, ROOT, can_record, commands, hotlens, need, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)]


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
            if "://" not in link]


def test_every_link_leads_somewhere():
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, link)


def test_the_readme_links_every_page():
    linked = {link.partition("#")[0] for link in links(PAGES[0])}
    assert not {f"docs/{page.name}" for page in PAGES[1:]} - linked


def command_lines(text):
    """The words after each 'hotlens' that begins a command of an example."""
    for line in re.findall(r"(?:^ *|^\$ |\| )hotlens (.*)", text.replace("\\\n", ""), re.M):
        yield tuple(shlex.split(re.split(r" +[#|>]|;| &&", line)[0]))


def without_program(words):
    """The words before the program that `record` or `stat` would run."""
    end = 2 if words[0] in ("mem", "c2c") else 1
    if words[end - 1] not in ("record", "stat"):
        return words
    options = hotlens(*words[:end], "--help").stdout
    valued = " ".join(re.findall(r"^ {2,6}(-., --\S+|-\S+) \w", options, re.M)).replace(",", "")
    while end < len(words) and words[end].startswith("-") and words[end] != "--":
        end += 1 + (words[end] in valued.split())
    return words[:end]


def test_the_options_of_every_example_are_taken():
    """--help comes last, so the options are parsed and nothing is run."""
    texts = [block for page in PAGES for block in re.findall(
        r"^```.*?^```|^    [^\n]*", page.read_text(), re.M | re.S)]
    texts += [hotlens(*command.split(), "--help").stdout.split("Examples:")[1].split("\n\n")[0]
              for command in commands()]
    lines = {words for text in texts for words in command_lines(text)}
    assert len(lines) > 50
    for words in sorted(lines):
        assert "Usage: hotlens" in hotlens(*without_program(words), "--help").stdout, words


@pytest.mark.slow
def test_the_walkthrough_goes_as_it_is_told(tmp_path):
    if not can_record():
        pytest.skip("perf cannot record here")
    steps = re.findall(r"^\$ (.*)", (ROOT / "docs/walkthrough.md").read_text(), re.M)
    script = "\n".join(steps).replace("/tmp/tour", str(tmp_path))
    script = script.replace("; echo status", " || echo status")
    # Into a pipe, record would write the recording.
    run(need("bash"), "-e", "-o", "pipefail", "-c", f"exec >{tmp_path}/out\n{script}", cwd=ROOT,
        env={"PATH": f"{HOTLENS.parent}:{os.environ['PATH']}"}, timeout=300)
    text = (tmp_path / "out").read_text()
    for finding in [r"1\. \d+% of CPU time: the loop at words.c:27 in count_word",
                    r"[6-9]\d\.\d\d% +words +words +\[\.\] count_word",
                    r"[6-9]\d\.\d\d +loop \S+ at words.c:27",
                    r"CPU time of an average run: .*, faster", r"faster .* 27: while", "status 2",
                    r"[1-9]\d?\.\d\d +27 +while .*\n$"]:
        assert re.search(finding, text), finding
    assert "count_word" in (tmp_path / "flame.svg").read_text()
    assert (tmp_path / "change.html").stat().st_size
