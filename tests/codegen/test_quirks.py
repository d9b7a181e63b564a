"""Each workaround is in the source for its own driver and for an unknown one, and in no other."""

from dataclasses import replace

import pytest

import kgen
from kgen.targets import CPU, GPU
from kgen.targets.quirks import Driver, Quirk, quirks_of

LARGE_GPU = replace(GPU, compute_units=132, max_group_size=1024, local_bytes=48 << 10)

#: A map, its input's type, and text that only the workaround has.
SIGNS = {
    Quirk.CUT_ADDRESSES: ("out[y, x] = a[y, x]", "int32", "#define ID(kind) min("),
    Quirk.LONG_CONVERSIONS: ("out[y, x] = float32(a[y, x])", "int64", ">> 32"),
    Quirk.DROPPED_CHOICE: ("out[y, x] = a[y, x] if a[y, x] != 3 else 0", "int32", ")UNSEEN_ZERO"),
    Quirk.INT16_MAGNITUDE: ("out[y, x] = abs(a[y, x])", "int16", ")UNSEEN_ZERO"),
    Quirk.SWAPPED_DIFFERENCE: ("out[y, x] = a[y // 3, x] for y < 900", "int32", "+ UNSEEN_ZERO"),
    Quirk.INVERTED_FLAGS: ("out[x] max= a[y, x]", "bool", ")UNSEEN_ZERO"),
    Quirk.ITEMS_AS_LANES: ("out[y, x] = a[y, x]", "int32", "vec_type_hint"),
    Quirk.WHOLE_REMAINDER: ("out[y, x] = a[y, x] % 0.3", "float32", "fabs("),
    Quirk.HUGE_ANGLES: ("out[y, x] = sin(a[y, x])", "float32", "all("),
    Quirk.NARROW_ROUTINES: ("out[y, x] = exp(a[y, x])", "float32", "exp_float"),
    Quirk.LOGARITHM_NANS: ("out[y, x] = log(a[y, x])", "float32", "0x7fc00000"),
    Quirk.WIDE_DOUBLE_ROUTINES: ("out[y, x] = a[y, x] ** a[y, x]", "float64", "pow_double"),
    Quirk.RESTARTED_LOOPS: ("out[y, x] = a[y, x]", "int32", "vectorize(disable)"),
    Quirk.FOLDED_ZEROS: ("out[y, x] = a[y, x] * 0", "float32", ")OPAQUE_ZERO"),
    Quirk.BYTE_CHOICES: ("out[y, x] = a[y, x] // a[0, x]", "int8", "select("),
    Quirk.INEXACT_DOUBLES: ("out[y, x] = exp(a[y, x])", "float64", "#error"),
}


def source_for(driver, text, dtype, target=LARGE_GPU):
    program = kgen.op(text).lower(kgen.Spec((400, 1028), dtype), target=replace(target, driver=driver))
    return "".join(launch.source for launch in program.launches)


def drivers_with(sign, *case):
    return {driver for driver in (None, *Driver) if sign in source_for(driver, *case)}


@pytest.mark.parametrize("quirk", SIGNS, ids=lambda quirk: quirk.name)
def test_a_workaround_is_only_for_its_driver(quirk):
    text, dtype, sign = SIGNS[quirk]
    assert drivers_with(sign, text, dtype) == {None, quirk.driver}


@pytest.mark.parametrize(("value", "sign"), [("cos(a[y, x])", "sincos("), ("a[y, x] ** 2.2", "copysign(")])
def test_only_intels_runtime_is_steered_round_its_slow_routines(value, sign):
    assert drivers_with(sign, f"out[y, x] = {value}", "float32") == {Driver.INTEL}


def test_only_nvidia_goes_without_shifted_words_of_int8():
    shifting = drivers_with("_bytes(", "out[y, x] = a[y, x + 1] - a[y, x] > 3 for x < 1021", "int8")
    assert shifting == set(Driver) - {Driver.NVIDIA}


def test_a_cpus_kernel_refuses_mesa():
    assert drivers_with("#error", "out[y, x] = a[y, x]", "int32", CPU) == {None, Driver.MESA}


def test_an_unknown_driver_is_not_built_for_as_the_simulator_is():
    assert Quirk.OPTIMISED_VECTORS in quirks_of(Driver.OCLGRIND) - quirks_of(None)


def test_an_export_for_one_devices_target_keeps_every_workaround(tmp_path):
    op, target = kgen.op("out[y, x] = a[y, x] + 1"), replace(GPU, driver=Driver.MESA)
    source = op.export(tmp_path, "400x1028:int32", target=target)[0].read_text()
    assert "#define ID(kind) min(" in source and "vectorize(disable)" in source


@pytest.mark.parametrize(("dtype", "warns"), [("float32", True), ("int32", False)])
@pytest.mark.parametrize("text", ["out[y] += in[y, x]", "out[y] max= in[y, x]"])
def test_a_kernel_that_only_reduces_is_said_to_flush_denormals(text, dtype, warns):
    flushing = replace(GPU, denormals=False)
    program = kgen.op(text).lower(kgen.Spec((64, 100), dtype), target=flushing)
    assert ("flushes float32 denormals" in program.explain()) == warns
