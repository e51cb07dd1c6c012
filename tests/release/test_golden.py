"""Releases of format version 1. Devices in the field read these, so the files never change."""

import json
from dataclasses import replace

import pytest

from blobtool.blob import PackOptions, pack
from blobtool.release import Release, load_public_key, needs_of, verify
from tests.support import ROOT

GOLDEN = ROOT / "tests/golden/release"


@pytest.mark.parametrize("name", ["whole", "weights-only", "clear", "retire"])
def test_golden_releases_are_read_and_written_alike(c, name):
    data, key = (GOLDEN / f"{name}.release").read_bytes(), load_public_key(GOLDEN / "key.pub")
    release = Release.parse(data)
    assert release.to_json() == json.loads((GOLDEN / f"{name}.json").read_text())
    assert replace(release).to_bytes() == data
    assert verify(release, [key]) == key
    assert c.verify(data, key.point) == c.is_for(data, "digits", "model") == "OK"


@pytest.mark.parametrize(
    ("name", "model", "options", "keys"),
    [
        ("whole", "digits-v2", {}, {"interface": "digits-1", "arena": 8192}),
        ("weights-only", "digits-int8-v2", {"weights_only": True, "layouts": (("fc", "io"),)}, {}),
    ],
)
def test_needs_that_firmware_has_compiled_in_stay_the_same(name, model, options, keys):
    data = (ROOT / f"examples/{model}.tflite").read_bytes()
    golden = Release.parse((GOLDEN / f"{name}.release").read_bytes())
    assert needs_of(pack(data, PackOptions(**options), keys=keys)) == golden.needs
