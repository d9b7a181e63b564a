"""The command, the files that it writes, and the manifest."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from export_kit import STRICT, run, tool

import kgen
from kgen import ops
from kgen.cli import main

ROOT = Path(__file__).parents[2]
SPREAD = "out[2y, 2x] = in[y, x]"


def command(*arguments):
    return CliRunner().invoke(main, ["export", *map(str, arguments)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_check_tells_missing_and_changed_files_and_writes_nothing(tmp_path):
    arguments = SPREAD, "--name", "spread", "-o", tmp_path / "new" / "kernels"
    assert command(*arguments, "--check").exit_code == 1
    assert not list(tmp_path.iterdir())
    assert command(*arguments).exit_code == command(*arguments, "--check").exit_code == 0
    header = tmp_path / "new" / "kernels" / "spread.h"
    header.write_text("edited")
    result = command(*arguments, "--check")
    assert (result.exit_code, "spread.h" in result.output, "spread.cl" in result.output) == (1, True, False)
    assert header.read_text() == "edited"
    assert command(*arguments).exit_code == command(*arguments, "--check").exit_code == 0


def test_output_is_the_same_in_another_process_that_has_no_device(tmp_path):
    arguments = "depth_concat", "-i", "NxAxHxW:uint8", "-i", "NxBx?x?:uint8", "-o"
    assert command(*arguments, tmp_path / "here").exit_code == 0
    elsewhere = os.environ | {"PYTHONHASHSEED": "7", "KGEN_DEVICE": "no such device"}
    run(sys.executable, "-m", "kgen", "export", *arguments, tmp_path / "there", env=elsewhere)
    assert contents(tmp_path / "here") == contents(tmp_path / "there")


def test_a_python_file_exports_each_op_and_sizes_can_be_arguments(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import kgen\nflat = kgen.op(lambda x: x.reshape(-1))\nturn = kgen.op(lambda x: x.T)"
    )
    assert command(tmp_path / "mine.py", "-i", "HxW:int8", "--vec-size", 2, "-o", tmp_path / "out").exit_code == 0
    sizes = "--size", "H", "--size", "W", "--set", "size=HxW"
    assert command("col2im", *sizes, "--vec-size", 2, "-o", tmp_path / "out").exit_code == 0
    assert {Path(name).stem for name in contents(tmp_path / "out")} == {
        "flat",
        "turn",
        "col2im",
        "kgen-host",
        "kgen-support",
    }
    columns = np.arange(24, dtype="int8").reshape(1, 6, 4)
    image = kgen.load(tmp_path / "out" / "col2im.json")(columns, H=2, W=3)
    np.testing.assert_array_equal(image, columns.swapaxes(1, 2).reshape(1, 4, 2, 3))


def test_a_fixed_shape_gets_the_kernel_of_the_jit(tmp_path):
    source, _, manifest = ops.upsample.export(tmp_path, "1x3x8x32:float32", target="gpu")
    own = ops.upsample.lower(kgen.Spec((1, 3, 8, 32), "float32"), target="gpu").source
    assert own.partition("*/")[2].replace("upsample_kernel", "upsample_fast_kernel") in source.read_text()
    x = np.random.default_rng(0).random((1, 3, 8, 64), "float32")[..., ::2]
    np.testing.assert_array_equal(kgen.load(manifest)(x), x.repeat(2, 2).repeat(2, 3))
    with pytest.raises(kgen.ShapeError, match=r"must have shape \(1, 3, 8, 32\)"):
        kgen.load(manifest)(x[:, :2])


@pytest.mark.parametrize("name", ["../up", "/tmp/x", "a b", "a*/b", 'a"', "", "9lives", "a\n", "é", "a.b", "x" * 65])
def test_a_name_that_is_no_identifier_is_refused(tmp_path, name):
    with pytest.raises(kgen.NotationError, match="cannot name an export"):
        kgen.op(SPREAD).export(tmp_path / "out", name=name)
    assert not list(tmp_path.iterdir())


def test_the_prefix_of_the_shared_header_names_no_export(tmp_path):
    with pytest.raises(kgen.NotationError, match="cannot name an export"):
        kgen.op(SPREAD).export(tmp_path, name="kgen")


def test_names_and_comments_stay_text(tmp_path):
    hostile = '*/ #error "out" \\\n??/ %s\0'

    def body(float, gain):
        out = kgen.tensor(name=hostile)
        (kernel,) = kgen.indices(**{hostile: float.shape[0]})
        out[kernel] = float[kernel] * gain
        return out

    text = kgen.op("int[höhe] = (global[höhe]  # */ #error \\\n + class)", name="../../escape")
    paths = kgen.op(body, name=f"../{hostile}").export(tmp_path, "N:float32", gain=2.0) + text.export(
        tmp_path, "N:int8"
    )
    assert {path.parent for path in paths} == {tmp_path} and not any(path.is_dir() for path in tmp_path.iterdir())
    for source, header, _ in (paths[:3], paths[3:]):
        run(tool("clang"), "-cl-std=CL1.2", "-Wall", "-Werror", "-fsyntax-only", "-DVEC_SIZE=4", source)
        run(tool("cc"), "-std=c99", *STRICT, "-fsyntax-only", "-xc", "-", input=f'#include "{header}"\n')
    assert kgen.load(paths[2])(np.float32([1, 2])).tolist() == [2, 4]


def test_files_of_the_user_are_kept(tmp_path):
    (tmp_path / "spread.h").write_text("/* mine */")
    with pytest.raises(kgen.Error, match="kgen did not write it"):
        kgen.op(SPREAD).export(tmp_path, name="spread")
    assert contents(tmp_path) == {"spread.h": b"/* mine */"}


def test_a_file_of_the_user_is_kept_beside_an_earlier_export(tmp_path):
    kgen.op(SPREAD).export(tmp_path, "HxW:int8", name="spread")
    (tmp_path / "spread.source.h").write_text("/* mine */")
    kgen.op(SPREAD).export(tmp_path, "HxW:int8", name="spread")
    with pytest.raises(kgen.Error, match=r"spread\.source\.h exists, and kgen did not write it"):
        kgen.op(SPREAD).export(tmp_path, "HxW:int8", name="spread", embed_source=True)
    assert (tmp_path / "spread.source.h").read_text() == "/* mine */"


def test_optional_files_of_an_earlier_export_are_kept_up_to_date(tmp_path):
    kgen.op("out[i] = old[i]").export(tmp_path, "N:int8", name="copy", abi="acl")
    changed, optional = kgen.op("out[i] = new[i]"), {tmp_path / "copy.source.h", tmp_path / "copy.acl.h"}
    assert optional <= set(changed.export(tmp_path, "N:int8", name="copy", check=True))
    changed.export(tmp_path, "N:int8", name="copy")
    assert "new[i]" in (tmp_path / "copy.source.h").read_text()
    assert "tensor_new" in (tmp_path / "copy.acl.h").read_text()


def test_a_failed_write_replaces_nothing(tmp_path, monkeypatch):
    kgen.op(SPREAD).export(tmp_path, "HxW:int8", name="spread")
    before, real_open = contents(tmp_path), Path.open

    def full_disk(path, mode="r", *args, **kwargs):
        if ".json" in path.name and "x" in mode:
            raise OSError(28, "No space left on device")
        return real_open(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", full_disk)
    with pytest.raises(kgen.Error, match="No space left"):
        kgen.op(SPREAD).export(tmp_path, "HxW:int16", name="spread")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("op", "inputs", "options", "words"),
    [
        (kgen.op("in: [W]; out[x] = in[x + 1] for x < W"), ["W"], {}, "cannot prove that `in` is read inside"),
        (kgen.op("out[x // 2] = in[x]"), ["W"], {}, "written once"),
        (kgen.op("out[i] = in[i] * exp(s)"), ["N:float32"], {}, "from `s` alone"),
        (kgen.op(lambda x: sum(x[n] for n in range(x.shape[0]))), ["NxW"], {}, "needs the value of N"),
        (kgen.op(lambda x: x / np.prod(x.shape)), ["NxW"], {}, "needs the value of"),
        (ops.transpose, ["HxW:complex64"], {}, "complex"),
        (ops.transpose, ["hxw"], {}, "not the shape of an input"),
        (ops.transpose, ["HxW"], {"typical_sizes": {"H": 4}}, "for the fast variants of a target"),
        (ops.transpose, ["HxW:int8"], {"target": "gpu", "typical_sizes": {"N": 4}}, "has no size `N`"),
        (ops.transpose, ["HxW"], {"abi": "arm"}, "abi must be"),
    ],
)
def test_what_cannot_be_exported_is_refused(tmp_path, op, inputs, options, words):
    with pytest.raises(kgen.Error, match=re.escape(words)):
        op.export(tmp_path, *inputs, **options)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def sample(tmp_path):
    """Written by the first release. It must never be exported again."""
    return shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "sample") / "shift.json"


def test_a_manifest_of_format_1_still_runs(sample):
    shift, x = kgen.load(sample), np.arange(12, dtype="float32").reshape(2, 6)
    np.testing.assert_array_equal(shift(x, pos=2, W=3), x[:, 2:5] * np.float32(1 / 4))
    np.testing.assert_array_equal(shift(x, pos=0, W=6, gain=2.0), x / 2)
    with pytest.raises(kgen.ShapeError, match="read inside axis 1"):
        shift(x, pos=4, W=3)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "not JSON"),
        (lambda text: "[]", "not a kgen manifest"),
        (lambda text: text.replace('"format": 1', '"format": 3'), "format 3, which is newer"),
        (lambda text: text.replace('"float32"', '"float64"'), "does not match its checksum"),
    ],
)
def test_a_damaged_or_newer_manifest_is_refused(sample, damage, words):
    sample.write_text(damage(sample.read_text()))
    with pytest.raises(kgen.Error, match=words):
        kgen.load(sample)


def test_a_manifest_may_be_laid_out_again_but_needs_its_own_source(sample):
    sample.write_text(json.dumps(json.loads(sample.read_text()), indent=8, sort_keys=True))
    source = sample.with_suffix(".cl")
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    assert kgen.load(sample).recipe.name == "shift"
    source.write_text("kernel void other() {}")
    with pytest.raises(kgen.Error, match="is not the source"):
        kgen.load(sample)
    source.unlink()
    with pytest.raises(kgen.Error, match="cannot read"):
        kgen.load(sample)


def test_the_cmake_example(tmp_path):
    system = {key: value for key, value in os.environ.items() if key != "OCL_ICD_FILENAMES"}
    launcher = f"-DKGEN={Path(sys.executable).with_name('kgen')}"
    run(
        tool("cmake"),
        "-S",
        ROOT / "examples" / "cmake",
        "-B",
        tmp_path,
        launcher,
        f"-DCMAKE_C_FLAGS={' '.join(STRICT)}",
    )
    run("cmake", "--build", tmp_path)
    assert subprocess.check_output(tmp_path / "planes", text=True, env=system).count("are right") == 3
