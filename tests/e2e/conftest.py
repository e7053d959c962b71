import inspect
import os
import signal

import pytest

from harness import BUILD
from recording_support import machine, perf_events, split  # noqa: F401 (fixtures)
from tiers import Tier

# Background jobs and nohup start with these ignored, and the programs under test would inherit it.
for number in signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGHUP:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--tier", choices=["quick", "rest"], help="see tiers.py; by default, both")


def pytest_configure(config):
    if config.getoption("tier"):
        config.pluginmanager.register(Tier(config.getoption("tier"), BUILD / "quick-tests.txt"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that chooses the number of threads is one for TSan."""
    threaded = {function for function in {item.function for item in items}
                if "--jobs" in inspect.getsource(function)}
    for item in items:
        if item.function in threaded:
            item.add_marker("threads")


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    """No test sees the user's build-id cache, configuration or debuginfod servers."""
    os.environ.update(HOME=str(tmp_path_factory.mktemp("home")), DEBUGINFOD_URLS="",
                      PERF_CONFIG_NOSYSTEM="1", LC_ALL="C.UTF-8")
    for name in "PERF_CONFIG", "PERF_BUILDID_DIR", "PERF_PAGER", "NO_COLOR", "XDG_CACHE_HOME":
        os.environ.pop(name, None)
