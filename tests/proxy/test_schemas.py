"""The JSON Schemas and the real parser agree."""
import copy
import json
import subprocess

import jsonschema
import pytest
import yaml

from support.basics import ROOT, binary

PROTO = ROOT / "proto"
SCHEMA = json.loads((PROTO / "namespace.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA, resolver=jsonschema.RefResolver(PROTO.as_uri() + "/", SCHEMA))
EVERY_KEY = yaml.safe_load((PROTO / "testdata" / "every-key.yaml").read_text())


@pytest.fixture
def loads(tmp_path):
    def check(document):
        (tmp_path / "file.json").write_text(json.dumps(document))
        # The listener is looked at after the file, so its error means that the file has loaded.
        (tmp_path / "seals.json").write_text("{}")
        flags = ["--policy", tmp_path / "file.json", "--seals", tmp_path / "seals.json",
                 "--state-dir", tmp_path / "state", "--listen", "nowhere"]
        return b"--listen" in subprocess.run([binary("egress-proxy"), "serve", *flags], capture_output=True).stderr
    return check


def paths(value, above=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []:
        yield (*above, key)
        yield from paths(value[key], (*above, key))


def changed(path, change):
    document = parent = copy.deepcopy(EVERY_KEY)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = change(parent[path[-1]])
    return document


def test_both_take_every_key_and_the_examples(loads):
    examples = [path for path in (ROOT / "examples").glob("*") if path.suffix in (".json", ".yaml")]
    for document in [EVERY_KEY, *(yaml.safe_load(path.read_text()) for path in examples)]:
        VALIDATOR.validate(document)
        assert loads(document)


def test_both_refuse_an_unknown_key_or_a_wrong_shape_anywhere(loads):
    for path in paths(EVERY_KEY):
        document = changed(path, lambda value: (value if isinstance(value, dict) else {}) | {"Odd key": {}})
        assert not VALIDATOR.is_valid(document) and not loads(document), path
