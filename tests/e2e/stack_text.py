"""Reads stacks from the text of `script`."""
import re
from collections import namedtuple

from harness import hotlens

FIELDS = ["--no-inline", "-F", "pid,tid,ip,sym,dso"]
Frame = namedtuple("Frame", "address name binary")
Stack = namedtuple("Stack", "pid tid frames")


def parse_stacks(text):
    stacks = []
    for line in text.splitlines():
        if frame := re.fullmatch(r"\t *([0-9a-f]+) (.*) \((.*)\)", line):
            stacks[-1].frames.append(Frame(int(frame[1], 16), frame[2], frame[3]))
        elif task := re.match(r" *(-?\d+)/(-?\d+)", line):
            stacks.append(Stack(int(task[1]), int(task[2]), []))
    return stacks


def read_stacks(recording, *options, status=0):
    """Each sample's stack, innermost frame first; and what was said on standard error."""
    done = hotlens("script", "-i", recording, *FIELDS, *options, status=status)
    return parse_stacks(done.stdout), done.stderr
