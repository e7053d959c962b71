"""Reading --json output as a strict reader would, and holding it to docs/schema."""
import functools
import json
import re

import pytest

from harness import ROOT, hotlens

COMMON = "common.schema.json"


def closed(schema):
    """The schemas allow later members; this allows only those that they describe."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {name: closed(value) for name, value in schema.items()}
    return {"additionalProperties": False, **result} if "properties" in schema else result


@functools.cache
def validator(kind):
    jsonschema = pytest.importorskip("jsonschema")

    def load(name, own_prefix):
        text = (ROOT / "docs/schema" / name).read_text()
        jsonschema.Draft202012Validator.check_schema(json.loads(text))
        return json.loads(text.replace('"#/', own_prefix).replace(f'"{COMMON}#/', '"#/common/'))
    common = {"$defs": load(COMMON, '"#/common/')["$defs"]}
    return jsonschema.Draft202012Validator(
        closed({**load(f"{kind}.schema.json", '"#/'), "common": common}))


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def document(*words, validate=True, **options):
    text = hotlens(*words, "--json", **options).stdout
    text.encode()  # fails on a byte that is not UTF-8
    assert not re.search(r"[<>&\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]", text)
    found = json.loads(text, object_pairs_hook=without_repeats, parse_constant=pytest.fail)
    if validate:
        validator(found["schema"].removeprefix("hotlens.")).validate(found)
    return found


def original_bytes(text):
    return re.sub(rb"\\x([0-9a-f]{2})", lambda found: bytes([int(found[1], 16)]), text.encode())
