"""What a released hotlens wrote opens whole. The files record spin.c, which lies beside them."""
import hashlib

import pytest
from documents import document
from harness import DATA, hotlens

RELEASED = DATA / "released-0.1.0"

# Each file's samples, and the digest of the text that the release's own `script` prints for them.
FILES = [
    ("compressed.data", 51, "5e9e3ed64b780cad"),
    ("piped-compressed.data", 97, "845173f13d974447"),
    ("piped.data", 108, "3d63bc62b91b8895"),
    ("plain.data", 106, "0956cd50f65d5758"),
    ("unfinished-compressed.data", 204, "26acfc34c562ade5"),
    ("unfinished.data", 208, "d874d5e38716e8ab"),
    ("bundle.tar.zst", 106, "0956cd50f65d5758"),
]
FIELDS = "comm,tid,time,period,ip,sym"


def source(name):
    return ["-i", RELEASED / name, *["--symfs", RELEASED / "symfs"] * name.endswith(".data")]


def digest(text):
    return hashlib.sha256(text).hexdigest()[:16]


@pytest.mark.parametrize("name, samples, expected", FILES)
def test_every_sample_and_frame_is_read_as_the_release_read_it(name, samples, expected):
    done = hotlens("script", "-F", FIELDS, *source(name))
    assert digest(done.stdout.encode()) == expected
    assert ("is unfinished" in done.stderr) == name.startswith("unfinished")
    rows = document("report", "--no-children", "-s", "sym", *source(name))["tables"][0]["rows"]
    assert sum(row["values"][0]["samples"] for row in rows) == samples
    assert {"add", "multiply"} <= {row["keys"]["symbol"]["name"] for row in rows}


@pytest.mark.parametrize("name, samples, expected", [file for file in FILES if "piped" in file[0]])
def test_a_stream_is_read_from_a_pipe(name, samples, expected):
    done = hotlens("script", "-F", FIELDS, "-i", "-", *source(name)[2:],
                   input=(RELEASED / name).read_bytes())
    assert digest(done.stdout) == expected


def test_the_bundle_has_its_code_and_source():
    assert "sum += i;" in hotlens("annotate", "--stdio", *source("bundle.tar.zst"), "add").stdout
