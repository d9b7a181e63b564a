"""Targets as data."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import kgen
from kgen import runtime, targets
from kgen.cli import main
from kgen.targets.profiles import NAMES, profile_text


def test_a_device_writes_its_profile(tmp_path):
    path = tmp_path / "phone.json"
    assert CliRunner().invoke(main, ["devices", "--profile", str(path)]).exit_code == 0
    own = runtime.target_of(runtime.default_queue().device)
    assert targets.named(path) == targets.named(str(path)) == replace(own, driver=None, portable=True)


@pytest.mark.parametrize("name", NAMES)
def test_each_profile_plans_a_right_transpose(name):
    x = np.arange(70 * 90, dtype="int16").reshape(70, 90)
    np.testing.assert_array_equal(kgen.op("out[x, y] = in[y, x]").with_options(target=name.upper())(x), x.T)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 2}, "newer"),
        ({"kind": "npu"}, "kind = 'npu'"),
        ({"compute_units": 0}, "compute_units = 0"),
        ({"local_bytes": "32K"}, "local_bytes = '32K'"),
        ({"cores": 3}, "cores = 3"),
        ({"vector_bytes": None}, "has no vector_bytes"),
    ],
)
def test_a_damaged_profile_is_refused(tmp_path, changes, words):
    facts = json.loads(profile_text(targets.GPU)) | changes
    (tmp_path / "bad.json").write_text(json.dumps({key: value for key, value in facts.items() if value is not None}))
    with pytest.raises(kgen.DeviceError, match=words):
        targets.named(tmp_path / "bad.json")
    with pytest.raises(kgen.DeviceError, match="mali, adreno or a profile's file"):
        targets.named(tmp_path / "missing.json")
