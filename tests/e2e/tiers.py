"""Divides the tests between `make test` (--tier=quick) and `make test-all` (--tier=rest).

The quick tier leaves out the tests marked `slow`, and each test as soon as it asks for a large
tool, the newest perf or the corpus. It lists those that passed, and the other tier runs all that
are not on the list.
"""
import os
import re
from pathlib import Path

import pytest

# The programs that `scripts/setup test-all` adds, and the compiler flags that need its packages.
LARGE_TOOLS = re.compile(r"(clang|ld\.lld|llvm-|qemu-|chrom|firefox).*|go|node|man|mandoc|groff"
                         r"|lexgrog|valgrind|zsh|fish|dpkg-shlibdeps|-m32|-fuse-ld=lld")
SMALL_TOOLS = re.compile(r"gcc|g\+\+|perf|dwz|tmux|zstd|nm|obj(copy|dump)|readelf|strip|c\+\+filt")


def leave_for_later():
    if os.environ.get("HOTLENS_TIER") == "quick":
        pytest.skip("left for make test-all")


def leave_for_later_if_large(*words):
    if "rustc" in words or any(map(LARGE_TOOLS.fullmatch, words)):
        leave_for_later()


def missing(name):
    """Skips the test, or fails it where scripts/setup should have installed the program."""
    if os.environ.get("HOTLENS_TIER") == "rest" and \
            (LARGE_TOOLS.fullmatch(name) or SMALL_TOOLS.fullmatch(name)) and \
            "ID=debian" in Path("/etc/os-release").read_text().split():
        pytest.fail(f"{name} is not installed, though 'scripts/setup test-all' should bring it")
    pytest.skip(f"{name} is not installed")


class Tier:
    """The pytest plugin of one tier."""

    def __init__(self, name, listing):
        self.is_quick, self.listing, self.passed = name == "quick", listing, []
        os.environ["HOTLENS_TIER"] = name

    def pytest_collection_modifyitems(self, items):
        if self.is_quick:
            items[:] = [item for item in items if not item.get_closest_marker("slow")]
        elif self.listing.exists():
            passed = set(self.listing.read_text().splitlines())
            items[:] = [item for item in items if item.nodeid not in passed]

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.passed.append(report.nodeid)

    def pytest_sessionfinish(self, session):
        if self.is_quick and not hasattr(session.config, "workerinput"):
            self.listing.write_text("\n".join(self.passed))
