"""The cost of starting and ending a recording. bench/recorder.py measures the time between."""
from model import Case

CASES = [Case("record true", None, ["record", "-o", "true.data", "true"], 5)]
