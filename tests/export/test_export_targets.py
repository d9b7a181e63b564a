"""Exports with a target, and the header in a runtime that owns its memory."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from export_kit import STRICT, noise, run, tool

import kgen
from kgen import ops, targets
from kgen.cli import main
from kgen.export import HostCall
from kgen.export.calls import suits
from kgen.program import Layout
from kgen.runtime.icd import intel_library

HERE = Path(__file__).parent
TURN = kgen.op("out[x, y] = in[y, x]")


def variant_for(loaded, *shapes, dtype="int32"):
    call = HostCall(loaded.recipe, [kgen.Spec(shape, dtype) for shape in shapes], {"k": 3})
    return call.fast_variant([Layout.dense(spec.shape) for spec in call.specs], 1024)


@pytest.mark.parametrize("driver", ["system", "intel"])
def test_a_runtime_that_owns_its_memory(tmp_path, driver):
    environment = {key: value for key, value in os.environ.items() if key != "OCL_ICD_FILENAMES"}
    if driver == "intel":
        (tmp_path / "intel.icd").write_text(f"{intel_library() or pytest.skip('the cpu extra is not installed')}\n")
        environment["OCL_ICD_VENDORS"] = str(tmp_path)
    options = {"embed_source": True}
    kgen.op("out[i] = a[i] + b[i]").export(tmp_path, "N:int32", "N:int32", name="add", **options)
    kgen.op("out[] += in[i]").export(tmp_path, "N:int32", name="total", target="gpu", **options)
    kgen.op("out[i] = in[at[i]]").export(tmp_path, "50:int32", "50:int32", name="gather", target="cpu", **options)
    TURN.export(tmp_path, "HxW:int32", name="turn", target="gpu", **options)
    (tmp_path / "other.c").write_text(
        '#include "turn.source.h"\nint other_unit(void) { return !!turn_kernel_name(0); }\n'
    )
    sources = HERE / "runtime.c", tmp_path / "other.c"
    run(tool("cc"), "-std=c99", *STRICT, "-I", tmp_path, *sources, "-o", tmp_path / "runtime", "-lOpenCL")
    run(tmp_path / "runtime", env=environment)


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_a_loaded_op_is_right_on_both_sides_of_its_guards(tmp_path, target):
    op = kgen.op("out[x, y] = in[y, x] * k + y")
    loaded, rng = kgen.load(op.export(tmp_path, "HxW:int32", k=3, target=target)[2]), np.random.default_rng(0)
    shapes = [(1504, 1408), (1501, 1409), (130, 131), (1, 1), (0, 5)]
    chosen = [variant_for(loaded, shape) for shape in shapes[:3]]
    assert all(chosen) and chosen[0] != chosen[1] != chosen[2]
    for x in (noise(rng, shape, "int32") for shape in shapes):
        np.testing.assert_array_equal(loaded(x), x.T * 3 + np.arange(len(x)))
    view = kgen.to_device(x := noise(rng, (130, 131), "int32"))[:, 1:]
    np.testing.assert_array_equal(loaded(view).get(), x[:, 1:].T * 3 + np.arange(130))


def test_typical_sizes_get_the_first_variant_and_conditions_are_printed(tmp_path):
    arguments = ["export", "space_to_depth", "-i", "1x3xHxW:int32", "-s", "block_size=2", "-o", str(tmp_path)]
    result = CliRunner().invoke(main, [*arguments, "--target", "nvidia", "--typical", "H=1088, W=1920"])
    assert "space_to_depth needs H % 2 == 0" in result.stderr
    loaded = kgen.load(tmp_path / "space_to_depth.json")
    assert variant_for(loaded, (1, 3, 1088, 1920)) == loaded.recipe.fast[0] != variant_for(loaded, (1, 3, 1082, 1920))
    assert "H=1080,W=1920" in CliRunner().invoke(main, [*arguments, "--target", "gpu", "--typical", "1080x1920"]).output


def test_fast_variants_are_kept_from_devices_that_do_not_meet_them(tmp_path):
    for_cpu, for_gpu = (kgen.load(TURN.export(tmp_path, "900x900:int32", target=t)[2]).recipe for t in ("cpu", "gpu"))
    assert suits(for_cpu.device, targets.CPU) and not suits(for_cpu.device, targets.GPU)
    assert suits(for_gpu.device, targets.CPU) and not suits(for_gpu.device, replace(targets.GPU, local_bytes=1024))


def test_a_zero_point_takes_the_portable_kernel(tmp_path):
    pad, x = kgen.load(ops.pad.export(tmp_path, "8x64:uint8", pad_width=1, target="gpu")[2]), np.ones((8, 64), "uint8")
    np.testing.assert_array_equal(pad(kgen.Quantized(x, 0.5, 9)).data, np.pad(x, 1, constant_values=9))


@pytest.mark.parametrize("target", [None, "gpu"])
def test_a_bad_position_writes_nothing(tmp_path, target):
    take = kgen.load(kgen.op("out[i] = in[at[i]]").export(tmp_path, "N:int32", "M:int64", target=target)[2])
    x, out = np.arange(100, dtype="int32"), kgen.to_device(np.full(70, 7, "int32"))
    with pytest.raises(kgen.BoundsError, match="wrote nothing"):
        take(x, np.arange(31, 101), out=out)
    assert (out.get() == 7).all() and take(x, np.arange(30, 100)).tolist() == list(range(30, 100))


def test_a_repeated_position_is_named_as_a_cause(tmp_path):
    put = kgen.load(kgen.op("to: inout; to[at[i]] = new[i]").export(tmp_path, "N:int32", "M:int32", "M:int32")[2])
    to = np.zeros(4, "int32")
    with pytest.raises(kgen.BoundsError, match="written twice"):
        put(to=to, at=np.int32([1, 2, 1]), new=np.int32([4, 5, 6]))
    assert not to.any()


def test_a_tuned_manifest_of_format_1_still_runs(tmp_path):
    """It was written by the first release, and must never be exported again."""
    total = kgen.load(shutil.copytree(HERE / "format1", tmp_path / "sample") / "total.json")
    x = np.ones(600_000, "float32")[::2]
    assert (total(x), total(x, gain=0.5)) == (600_000, 150_000)


def test_the_acl_form_comes_with_its_class(tmp_path):
    ops.col2im.export(tmp_path, "NxPxC:int8", size=(kgen.Size("H"), kgen.Size("W")), name="to_image", abi="acl")
    text = " ".join((tmp_path / "to_image.acl.h").read_text().split())
    assert "class CLToImageKernel" in text and text.count("int64_t size_H, int64_t size_W)") == 4
    assert {path.name for path in tmp_path.glob("kgen-*.h")} == {"kgen-host.h", "kgen-acl.h"}
    assert (tmp_path / "to_image.source.h").exists()
