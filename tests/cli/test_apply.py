import json

import pytest

from blobtool.blob import PackOptions, load_blob
from blobtool.delta import diff
from tests.support import ROOT, assert_refused, run

OLD, NEW = (ROOT / "examples" / f"digits-int8-v{version}.tflite" for version in (1, 2))


@pytest.fixture
def patch(tmp_path):
    path = tmp_path / "update.patch"
    path.write_bytes(diff(load_blob(OLD), load_blob(NEW)))
    return path


@pytest.mark.parametrize(
    "options", [PackOptions(), PackOptions(align=64, weights_only=True), PackOptions(raw=True)]
)
def test_a_model_is_packed_as_the_base_was(options, patch):
    new, output = load_blob(NEW, options), patch.with_name("new.blob")
    patch.write_bytes(diff(load_blob(OLD, options), new))
    result = run("blobtool", "apply", OLD, patch, "-o", output, "--json")
    assert json.loads(result.stdout) == {"sha256": new.sha256, "size": len(new.data)}
    assert output.read_bytes() == new.data


def test_a_full_image_needs_no_base(patch):
    patch.write_bytes(diff(None, load_blob(NEW)))
    assert run("blobtool", "apply", patch, "-o", patch.with_name("new.blob")).returncode == 0
    assert patch.with_name("new.blob").read_bytes() == load_blob(NEW).data


def test_a_refusal_leaves_the_output_alone(patch):
    output = patch.with_name("kept.blob")
    output.write_bytes(b"kept")
    assert_refused(run("blobtool", "apply", NEW, patch, "-o", output), "another base")
    assert_refused(run("blobtool", "apply", patch, OLD, "-o", output), "not a patch")
    patch.write_bytes(patch.read_bytes()[:-9] + bytes(9))
    assert_refused(run("blobtool", "apply", OLD, patch, "-o", output), "damaged")
    assert output.read_bytes() == b"kept"
