"""The page of wall time, in real Chromium."""
import pytest

from harness import need
from html_support import make_page
from test_wall import MS, own

chromium = pytest.importorskip("chromium", reason="python3-selenium is not installed")


@pytest.mark.slow
def test_the_page_switches_sides_and_shows_the_states_of_each_thread(tmp_path):
    need("chromium"), need("chromedriver")
    page = make_page(tmp_path, "--wall", *own(tmp_path))
    with chromium.Chromium() as browser:
        browser.open(page, lanes="1")
        for side, milliseconds in ("On the CPU", 100), ("Waiting", 2840), ("CPU and", 2940):
            browser.script("""const menu = document.getElementById("side");
                menu.selectedIndex = [...menu.options]
                    .findIndex(({text}) => text.startsWith(arguments[0]));
                menu.onchange();""", side)
            assert int(browser.find("#total").get_attribute("data-period")) == milliseconds * MS
        assert browser.texts(".lane button") == ["app (1)", "idler (2)"]
        blocked = browser.script("""return [...document.querySelectorAll(".lane .behind")]
            .map((path) => path.getAttribute("d").split("V0.0h1").length - 1)""")
        assert blocked[1] > 2 * blocked[0] > 0
        assert browser.complaints() == []
