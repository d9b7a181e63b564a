"""Drivers other than those that the tests run on, played by the device in use."""

import numpy as np
import pyopencl as cl
import pytest
from runtime_kit import numbers

import kgen
from kgen import runtime
from kgen.runtime import building, discovery, probe
from kgen.targets.quirks import Driver

CPU, GPU = cl.device_type.CPU, cl.device_type.GPU


class Disguised:
    """An object with some other attributes."""

    def __init__(self, real, **changes):
        self.real = real
        vars(self).update(changes)

    def __getattr__(self, name):
        return getattr(self.real, name)


def device_on(platform, kind=CPU, **changes):
    real = runtime.resolve_device()
    return Disguised(real, platform=Disguised(real.platform, name=platform), type=kind, **changes)


@pytest.mark.parametrize(
    ("platform", "kind", "plans", "driver"),
    [
        ("Intel(R) OpenCL", CPU, "cpu", Driver.INTEL),
        ("Portable Computing Language", CPU, "cpu", Driver.POCL),
        ("Portable Computing Language", GPU, "gpu", None),
        ("NVIDIA CUDA", GPU, "gpu", Driver.NVIDIA),
        ("rusticl", CPU, "gpu", Driver.MESA),
        ("Unheard of", CPU, "gpu", None),
    ],
)
def test_only_known_runtimes_get_a_cpus_plans(platform, kind, plans, driver):
    target = runtime.target_of(device_on(platform, kind))
    assert (target.kind, target.driver) == (plans, driver)


@pytest.mark.parametrize(
    ("name", "kind", "fast"), [("llvmpipe", CPU, False), ("Mali-G610", GPU, False), ("AMD Radeon", GPU, True)]
)
def test_rusticl_is_not_believed_about_local_memory(name, kind, fast):
    device = device_on("rusticl", kind, name=name, local_mem_type=cl.device_local_mem_type.GLOBAL)
    assert runtime.target_of(device).fast_local == fast


def test_the_doubles_of_rusticl_are_not_used():
    assert not runtime.target_of(device_on("rusticl", extensions="cl_khr_fp64")).float64


@pytest.mark.parametrize("vec_size", [1, 16])
def test_an_int8_division_of_bools(vec_size):
    """It ends the process on Mesa, if its choices are written with `?:`."""
    a, b = np.resize([True, False, True], 67), np.resize([True, False], 67)
    op = kgen.op("out[i] = int8(a[i]) // int8(b[i])").with_options(vec_size=vec_size)
    assert np.array_equal(op(a, b), a & b)


def test_a_kernel_for_a_cpu_is_refused_on_another_runtime():
    (launch,) = kgen.ops.transpose.lower(numbers(40, 50), target="cpu").launches
    with pytest.raises(kgen.DeviceError, match="not known to run"):
        building.build_kernel(runtime.default_queue().context, device_on("rusticl"), launch.name, launch.source)


def test_a_device_without_64_bit_integers_is_not_used():
    device = device_on("A phone", GPU, profile="EMBEDDED_PROFILE", extensions="")
    assert discovery._problem(device) == "has no 64-bit integers"


def test_a_device_that_gives_wrong_data_is_not_used(monkeypatch, tmp_path):
    device, fill = runtime.resolve_device(), cl.enqueue_fill_buffer
    monkeypatch.setenv("KGEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cl, "enqueue_fill_buffer", lambda queue, to, byte, *rest: fill(queue, to, ~byte, *rest))
    assert probe.probe(device) == "gets a trivial kernel wrong"


def test_a_device_that_cannot_map_memory_is_not_used(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise cl.LogicError("clEnqueueMapBuffer failed")

    device = runtime.resolve_device()
    monkeypatch.setenv("KGEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cl, "enqueue_map_buffer", refuse)
    assert probe.probe(device) == "cannot run a trivial kernel: clEnqueueMapBuffer failed"


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_named_target_sums_floats_without_doubles(target):
    launches = kgen.op("out[] += a[i]").lower(kgen.Spec((3_000_000,), "float32"), target=target).launches
    assert len(launches) > 1
    assert not any("double" in launch.source for launch in launches)


@pytest.mark.parametrize(
    "statement",
    [
        "out[i] = a[i] * 0",
        "out[i] = 0 - a[i]",
        "out[i] = ((a[i - 1] if i > 0 else 1) - 1) * a[i]",
        "out[i] *= (a[i + k] if i + k < N else 0) for i < N, k < 3",
    ],
)
def test_arithmetic_on_a_constant_zero_keeps_infinities(statement):
    """Mesa's compiler folds it."""
    op, x = kgen.op(f"a: [N]; {statement}"), np.float32([np.inf, 0, 2, np.nan, 1, 1, -np.inf])
    got, wanted = op(x), op.reference(x)
    np.testing.assert_array_equal(got, wanted)
    assert np.array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


def test_a_border_of_constant_bytes_is_stored_as_words():
    """A vector of reinterpreted constants ends the process on Mesa."""
    x, widths = numbers(2, 4, 2, dtype="int8"), ((1, 1), (1, 2), (3, 3))
    pad = kgen.ops.pad.with_options(choose=lambda _, plans: max(plans, key=lambda p: np.prod(p.lanes)))
    assert np.array_equal(pad(x, widths, value=1), np.pad(x, widths, constant_values=1))
