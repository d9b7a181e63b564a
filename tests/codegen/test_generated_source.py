"""The generated OpenCL is read and shipped by people."""

import re
from dataclasses import replace

import numpy as np
import pytest

import kgen
from kgen import Spec, ops, runtime


def launch_of(text, shape=(9, 103), dtype="float32", target="cpu", name=None, **options):
    (launch,) = kgen.op(text, name=name).with_options(**options).lower(Spec(shape, dtype), target=target).launches
    return launch


def test_it_opens_with_the_map_and_uses_its_names():
    source = launch_of("doubled[row, x] = 2 * image[row, x + 1]", name="twice").source
    assert source.index("doubled[row, x] = 2 * image[row, x + 1]") < source.index("kernel void twice_kernel(")
    assert all(name in source for name in ("doubled_ptr", "image_ptr"))


def test_users_text_stays_text():
    op = kgen.op("kernel[if_, do] = ωmega[do, if_] * 2  # */ not C", name='a */ "b"\n#error ??/')
    x = np.arange(6.0, dtype="float32").reshape(2, 3)
    source = op.lower(x).source
    assert source.isascii()
    assert "#error" not in source
    np.testing.assert_array_equal(op(x), 2 * x.T)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_moves_depend_on_the_element_size_alone(target):
    launches = [ops.pad.lower(Spec((40, 50), dtype), 2, target=target).launches[0] for dtype in ("int32", "uint32")]
    launches += [launch_of("out[x, y] = in[y, x]", dtype=dtype, target=target) for dtype in ("float64", "complex64")]
    for a, b in (launches[:2], launches[2:]):
        assert (a.source, a.macros) == (b.source, b.macros)


def test_the_macros_carry_the_code():
    """The same text serves another type, vector size and last vector."""
    op = kgen.op("out[x] = in[x]").with_options(vec_size=4)
    program = op.lower(Spec(10, "uint32"), target="cpu")
    (launch,) = program.launches
    assert launch.macros == {"DATA_TYPE": "uint", "VEC_SIZE": 4, "LAST_ACCESSED_X": 6}
    changed = replace(launch, macros={"DATA_TYPE": "ushort", "VEC_SIZE": 8, "LAST_ACCESSED_X": 13})
    specs = (Spec(21, "uint16"),)
    x = np.arange(21, dtype="uint16")
    (result,) = runtime.run_program(replace(program, inputs=specs, outputs=specs, launches=(changed,)), [x])
    np.testing.assert_array_equal(result, x)


def test_the_interior_has_no_border_tests():
    source = launch_of("in: [H, W]; out[y, x] = in[y, clip(x - 1, 0, W - 1)] for x < W + 2").source
    body = source[source.index("kernel void") :]
    assert "MAX(" not in body
    assert len(re.findall(r"\bif \(", body)) == 2  # The first block, the interior, and the last.


def test_a_stride_needs_no_division_in_the_inner_loop():
    source = launch_of("out[y, x] = in[y // 3, x // 2]", (50, 640)).source
    assert not re.search(r"DIV|MOD|[/%]", source[source.rindex("for (") :])


def test_an_update_in_place_never_steps_back():
    launch = launch_of("a: inout; a[y, x] = a[y, x] + 1", (3, 1001), vec_size=8)
    assert launch.plan.tail == "partial"


def test_explain_names_the_plan_its_reason_and_its_limit():
    text = ops.transpose.lower(Spec((4096, 4096), "float32"), target="gpu").explain()
    assert all(part in text for part in ("plan: tile", "why: ", "local memory", "limit: memory bandwidth"))
    strided = kgen.op("out[y, x] = in[y, 9x]").lower(Spec((4096, 4096), "float32"), target="cpu").explain()
    assert "limit: the input is touched in runs of 4 bytes" in strided


@pytest.mark.parametrize(("dtype", "index_type"), [("int16", "int"), ("int64", "long")])
def test_gpu_addresses_hold_no_long_cut_to_an_int(dtype, index_type):
    """NVIDIA's assembler miscomputes those."""
    gather = kgen.op("out[i, x] = table[clip(rows[i], 0, 49), x]")
    source = gather.lower(table=Spec((50, 12), "float32"), rows=Spec(900, dtype), target="gpu").launches[-1].source
    assert f"typedef {index_type} index_t;" in source


@pytest.mark.parametrize(
    ("op", "shape"),
    [("out[x, y] = in[y, x]", "tile"), ("out[x] = in[3, x]", "stream"), ("out[y] += in[y, x]", "row")],
)
def test_gpu_ids_are_hidden_from_the_compiler_that_widens_their_sums(op, shape):
    launch = launch_of(op, (40_000, 1000), "float32", "gpu")
    assert launch.plan.kind == shape
    (line,) = [line for line in launch.source.splitlines() if "_id(" in line]
    assert line.startswith("#define ID(kind) min(")


@pytest.mark.parametrize(("value", "shifted"), [("in[y, x + 1]", True), ("in[y, x + 1] - in[y, x] > 3", False)])
def test_gpu_int8_arithmetic_takes_no_bytes_from_shifted_words(value, shifted):
    """NVIDIA's compiler loses their sign."""
    source = launch_of(f"out[y, x] = {value}", (4000, 1026 + 2), "int8", "gpu").source
    assert ("_bytes(" in source) == shifted


@pytest.mark.parametrize("value", ["in[max((r + 10) // 3 - 5, 0), x]", "max(int32(r) // 3 - in[r, x], 0)"])
def test_nvidia_cannot_find_a_quotient_of_a_loops_position_to_be_constant(value):
    """It may then negate the wrong side of the difference."""
    source = launch_of(f"out[x] += {value} for r < 40", (40, 900), "int32", "gpu").source
    assert "#define UNSEEN_ZERO (int)(get_work_dim() / 4)" in source
    assert re.search(r"\(a\) \+ UNSEEN_ZERO\) / \(b\)" if "10" in value else r" = (r|trip)\w* \+ UNSEEN_ZERO;", source)
