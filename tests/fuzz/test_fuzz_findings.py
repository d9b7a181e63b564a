"""One small case for each fault that the fuzzer has found."""

import re

import numpy as np
import pytest
from language_kit import equal, gives, meaning, ramp
from plan_kit import named

import kgen

from .views import fetch


def device_view(shape, steps):
    """Some int32 on the device, with any steps, and the same on the host."""
    whole, strides = ramp(8192, dtype="int32"), tuple(4 * step for step in steps)
    data = kgen.to_device(whole)
    view = type(data)(data.queue, shape, "int32", strides=strides, data=data.base_data, offset=4096)
    return view, np.lib.stride_tricks.as_strided(whole[1024:], shape, strides)


def test_an_index_that_repeats_in_a_subscript_gets_its_whole_range():
    equal(meaning("out[i] = a[i - i // 2]", ramp(4)), ramp(4)[[0, 1, 1, 2, 2, 3, 3]])


def test_a_constant_in_a_subscript_need_not_fit_the_data_beside_it():
    table, high, low = ramp(1 << 16), np.array([255, 1], "uint8"), np.array([255, 2], "uint8")
    gives(table[[65535, 258]], "out[i] = table[256*high[i] + low[i]]", table, high, low)
    gives(table[[999]], "out[i] = table[at[i] % 1000]", table, np.array([-1], "int8"))
    with pytest.raises(kgen.DTypeError, match="256 does not fit uint8"):
        meaning("out[i] = 256*high[i]", high)


def test_the_reference_takes_one_huge_position():
    gives(ramp(7)[[0]], "out[i] = a[at[] % 7] for i < 1", ramp(7), np.array(2**63 - 1))


def test_a_comparison_of_narrow_scalars_is_exact_wherever_it_stands():
    gives(ramp(3) + 1, "p: int8; out[i] = a[i] + (p + 100 > 0) if p + 100 > 0 else a[i + 9] for i < 3", ramp(3), p=100)


def test_the_largest_unsigned_scalar_is_not_taken_for_minus_one():
    with pytest.raises(kgen.LimitError, match="is 18446744073709551615"):
        kgen.op("out[i] = a[i] if s > 0 else a[i + 9] for i < 3")(ramp(3), s=np.uint64(2**64 - 1))


def test_a_clamp_proves_any_position_whichever_side_its_bounds_stand_on():
    gives(ramp(6)[[5, 0]], "out[i] = a[max(0, min(5, at[i]))]", ramp(6), np.array([2**63 - 1, -(2**63)]))


def test_any_byte_but_zero_is_a_true_bool():
    mask = np.array([0, 1, 2, 255], "uint8").view(bool)
    results = kgen.op("n[] += a[i]; scaled[i] = 3 * a[i]; same[i] = a[i] == a[1]")(mask)
    assert [result.tolist() for result in results] == [3, [0, 3, 3, 3], [False, True, True, True]]


@pytest.mark.parametrize("number", [-1, 5, 2**63 + 5])
def test_unsigned_data_compares_with_any_python_integer(number):
    keys = np.array([0, 5, 2**63 + 5, 2**64 - 1], "uint64")
    wanted = keys == number, number < keys, keys >= 2**64, keys.view("int64") < 2**63
    text = "p[i] = a[i] == s; q[i] = s < a[i]; r[i] = a[i] >= 2**64; t[i] = int64(a[i]) < 2**63"
    gives(wanted, text, keys, s=number)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("real", ["float32", "float64"])
def test_a_long_becomes_a_float_through_its_words_and_is_rounded_once(dtype, real):
    """NVIDIA's assembler takes two conversions for one if their operands share a low word."""
    ties = [(1 << top) + (odd << top - bits >> 1) for bits in (23, 52) for top in range(bits, 64) for odd in (1, 3)]
    numbers = [
        sign * (n + near) for n in (*ties, *(1 << n for n in range(65))) for near in (-1, 0, 1) for sign in (1, -1)
    ]
    x = np.array([n % 2**64 for n in numbers], "uint64").view(dtype)
    gives(x.astype(real), f"out[i] = {real}(a[i])", x)
    gives((2**40 * np.arange(-5, 126)).astype(real), f"out[i] = {real}(2**40 * (i - 5)) for i < 131")
    assert ">> 32" in kgen.op(f"out[i] = {real}(a[i])").lower(x, target="gpu").source


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
@pytest.mark.parametrize("count", [1, 35])
def test_the_magnitude_of_the_least_integer_is_negative(dtype, count):
    x = np.resize(np.array([np.iinfo(dtype).min, -3, 0, 5], dtype), count)
    gives((abs(x), abs(x) < 0, x.astype("float32")), "p[i] = abs(a[i]); q[i] = abs(a[i]) < 0; r[i] = float32(a[i])", x)
    gives((abs(x) < 100, abs(x).astype("int64")), "p[i] = abs(a[i]) < 100; q[i] = int64(abs(a[i]))", x)


def test_no_function_that_reaches_local_memory_is_called():
    """If PoCL folds the address of a local array into a function, its work-groups share that array."""
    x = np.random.default_rng(0).integers(0, 9, (400, 1024), "uint8")
    op = kgen.op("_a[y] max= a[y, x] * 3; _b[y] max= a[y, x] * 29; out[y] = _a[y] - _b[y]")
    teams = op.with_options(
        target="gpu", choose=lambda _, plans: max(plans, key=lambda plan: plan.choices.get("team", 1))
    )
    for source in (teams.lower(x).source, kgen.ops.transpose.lower(kgen.Spec((4001, 4001), "f4"), target="cpu").source):
        takers = re.findall(r"(?m)^(\w+) \w+ \w+\(.*\blocal\b", source)
        assert set(takers) == {"INLINE"}
    equal(teams(x), op.reference(x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_function_of_one_lane_does_not_depend_on_its_neighbours(dtype):
    x = np.empty((6, 8, 2), dtype)
    x[..., 0] = [1e-20, 1e-6, 1e-3, 0.5, 1, 3, 100, 3e6]
    x[..., 1] = np.array([1, 1e-40, 2e7, -1e30, np.inf, np.nan])[:, None]
    values = [
        "sin(a[i])",
        "cos(a[i])",
        "exp(a[i])",
        "log(a[i])",
        "tanh(a[i])",
        "erf(a[i])",
        "a[i] ** 1.5",
        "a[i] % 0.7",
    ]
    op = kgen.op("; ".join(f"r{n}[i] = {value}" for n, value in enumerate(values)))
    for value, got, wanted in zip(values, op(x.ravel()), op.reference(x.ravel())):
        np.testing.assert_allclose(got, wanted, rtol=16 * np.finfo(dtype).eps, atol=1e-38, err_msg=value)


@pytest.mark.parametrize("lanes", [3, 8, 16])
def test_powers_and_remainders_of_doubles_of_any_size(lanes, tmp_path):
    rng = np.random.default_rng(0)
    a, b = np.where(rng.random((2, 4096)) < 0.1, 2.0 ** rng.uniform(-1040, 1023, (2, 4096)), rng.random((2, 4096)) * 9)
    for name, value in (("raised", "a[i] ** b[i]"), ("left", "a[i] % b[i]")):
        op = kgen.op(f"out[i] = {value}", name=name).with_options(vec_size=lanes)
        for run in (op, kgen.load(op.export(tmp_path, "N:float64", "N:float64")[2])):
            np.testing.assert_allclose(run(a, b), op.reference(a, b), rtol=4e-15, atol=1e-307, err_msg=value)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_multiple_of_a_tiny_divisor_leaves_nothing(dtype):
    b = np.finfo(dtype).tiny * np.linspace(-2, 2, 64, dtype=dtype)
    op = kgen.op("rest[n, i] = a[n, i] % b[i]; whole[n, i] = a[n, i] // b[i]")
    rest, whole = op(np.stack([b, 2 * b]), b)
    assert not rest.any()
    assert (whole == [[1], [2]]).all()


@pytest.mark.parametrize("dtype", ["uint64", "float64"])
@pytest.mark.parametrize("width", [5, 10, 13, 26])
def test_a_choice_in_short_rows_of_wide_elements_keeps_the_last_lanes_apart(width, dtype):
    a, keep = ramp(3, 6, width + 2).astype(dtype)[..., :width], (ramp(3, 6, width) % 3).astype(dtype)
    op = kgen.op("out[n, i, l] = 7 if keep[n, i, l] > 0 else a[n, i, l]")
    for number in range(6):
        forced = op.with_options(choose=lambda _, plans, number=number: plans[number % len(plans)])
        assert not re.search(r"\b(u?long|double)16\b", forced.lower(a=a, keep=keep, target="cpu").source)
        equal(forced(a=a, keep=keep), np.where(keep > 0, 7, a))


def test_a_short_axis_of_a_long_reduction_is_not_taken_for_an_axis_of_the_output(tmp_path):
    op = kgen.op("out[n, y] += a[n, x, y, c]").with_options(vec_size=4)
    x = ramp(2, 40, 5, 4)
    equal(kgen.load(op.export(tmp_path, f"NxWxHx4:{x.dtype}")[2])(x), x.sum((1, 3)))


def test_short_reductions_inside_each_other_do_not_multiply_an_export(tmp_path):
    op = kgen.op("_t[n, x] min= a[n, y, x]; out[n] += _t[n, x]").with_options(vec_size=16)
    loaded, x = kgen.load(op.export(tmp_path, "Nx16x19:int32")[2]), ramp(20, 16, 19)
    assert len(loaded.source.partition("KERNEL void")[2]) < 4000
    equal(loaded(x), x.min(1).sum(1))


def test_lanes_that_load_one_by_one_do_not_multiply_an_export(tmp_path):
    taps = " + ".join(f"a[y, (x * {step}) % W]" for step in (3, 5, 7, 11, 13, 17))
    op = kgen.op(f"a: [H, W]; out[x] += {taps} for y < H, x < W").with_options(vec_size=16)
    loaded, x = kgen.load(op.export(tmp_path, "HxW:int32")[2]), ramp(40, 150)
    assert len(loaded.source.partition("KERNEL void")[2]) < 8000
    equal(loaded(x), op.reference(x))


def test_a_gpus_tile_of_bytes_is_right_where_a_cpu_runtime_could_run_its_work_items_as_lanes():
    def borders(x):
        ops = kgen.ops
        first = ops.fill_border(ops.flip(ops.repeat(x, 3, 0)[:, 1:], 0), 1, "replicate", layout="NCHW")
        x = ops.stack([first, ops.roll(first, 1, 0), first], 2)
        x = ops.fill_border(ops.flip(x, 0), 1, "constant", 1, layout="NCHW")
        return first, ops.fill_border(ops.flip(x, 0), 1, "replicate", layout="NHWC")

    def narrow_tile(_, plans):
        return named(plans, "tile lanes=1x4x2 vec=4 tile=12x15x3 step back group=32 copy_bytes=8") or plans[0]

    op, x = kgen.op(borders), ramp(4, 16, dtype="uint8")
    forced = op.with_options(target="gpu", choose=narrow_tile)
    assert forced.lower(x).launches[-1].plan.lanes == (1, 4, 2)
    equal(forced(x)[1], op.reference(x)[1])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_scalar_loop_keeps_its_index_where_a_compiler_could_vectorize_it(tmp_path, dtype):
    op = kgen.op("in: [H, W]; out[y, x] = in[y, min(x, W - 1)] for x < W + 2").with_options(vec_size=1)
    x = ramp(19, 87, dtype=dtype)
    equal(op(x), op.reference(x))
    equal(kgen.load(op.export(tmp_path, f"HxW:{dtype}")[2])(x), op.reference(x))


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint64"])
@pytest.mark.parametrize(
    "choice",
    ["a[y, 3 - x] if a[y, x] != 0 else 0", "2 if a[y, x] == 2 else a[y, 3 - x]", "a[y, 3 - x] if a[y, x] > 0 else 0"],
)
def test_a_test_of_one_lane_says_nothing_of_its_neighbours(choice, dtype, target):
    op = kgen.op(f"out[y, x] = {choice}").with_options(target=target, vec_size=4)
    x = np.random.default_rng(0).integers(0, 3, (64, 4)).astype(dtype)
    equal(op(x), op.reference(x))


def test_a_test_of_one_lane_says_nothing_of_its_neighbours_in_an_export(tmp_path):
    op = kgen.op("a: [H, 4]; out[y, x] = a[y, 3 - x] if a[y, x] != 0 else 0").with_options(vec_size=4)
    x = np.random.default_rng(0).integers(0, 3, (64, 4)).astype("int32")
    equal(kgen.load(op.export(tmp_path, "Hx4:int32")[2])(x), op.reference(x))


def test_a_clamp_of_a_remainder_in_a_short_loop_keeps_its_sign():
    """Smaller maps do not reach the fault, as NVIDIA's compiler unrolls their loops before its assembler can."""
    op = kgen.op(
        """
        _t: int32[1, 1, 12, 28]; out: int32[1, 7, 14, 4]
        _t[0, 0, (j + 1) % 12, i + 7l] = a[clip(j, 0, 2), (11 - j) % 6, 3, 0, 0] for i < 7, j < 12, l < 4
        out[0, i, 11 - j, (l + 5) % 4] = (
            (_t[0, 0, clip((j + 1) % 12 - 2, 0, 11), i + 7l] if l <= j else _t[0, 0, j // 12, j % 12])
            if i != 6 else b[0, (l + 1) % 4, 5 - abs(5 - 2i % 10), j, 1]
        ) for i < 7, j < 12, l < 4
        """,
        fill=1,
    )
    a, b = device_view((3, 6, 4, 4, 4), (459, 76, -19, 4, -1)), device_view((1, 4, 6, 12, 3), (0, 885, -147, 12, 3))
    out = device_view((1, 7, 14, 4), (0, 184, 12, 3))
    op.with_options(target="cpu", vec_size=16)(a=a[0], b=b[0], out=out[0])
    equal(fetch(out[0]), op.reference(a=a[1], b=b[1]))


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("found", [None, 0, 2, 5, 15])
def test_flags_that_a_loop_joins_keep_their_sense(found, target):
    gather = kgen.op("out[j, i] = table[at[i], j] if min(j % 5, i) < 4 else 0 for j < 511, i < 16")
    gather = gather.with_options(target=target, vec_size=16)
    table, at = ramp(16, 511), np.arange(16, dtype="int8")
    if found is None:
        equal(gather(table=table, at=at), gather.reference(table=table, at=at))
    else:
        at[found] = 16
        with pytest.raises(kgen.BoundsError):
            gather(table=table, at=at)


def test_a_remainder_of_64_bit_data_stays_small_inside_another():
    op = kgen.op("_t[y, x] = a[(8*y + x + 3) % 16] for y < 2, x < 8; out[m] = _t[(at[m] + m) % 2, m % 8]")
    a, at = ramp(16), np.array([2**59 + 1, -(2**59), -3, 4] * 4, "int64")
    m = np.arange(16)
    equal(op(a=a, at=at), a[(8 * ((at + m) % 2) + m % 8 + 3) % 16])


def test_an_open_axis_of_one_point_is_not_taken_for_a_coarse_digit():
    op = kgen.op("r[i // 3] += a[i]; s[i // 3] += r[i // 3] * a[i]; s[i // 3 + 2] += a[i]").with_options(target="gpu")
    for n in (36704, 128, 177680, 112, 48, 1):
        a = ramp(n, dtype="int32") % 7 + 1
        for got, wanted in zip(op(a), op.reference(a), strict=True):
            equal(got, wanted)


def test_a_reduction_serves_uses_whose_guards_have_different_lanes():
    op = kgen.op(
        """
        p: int32
        least[] min= a[i + p] if 0 <= i + p < 90 else 3 for i < 90
        out[i, j, k] = least[] + a[i] if i == k else b[i, j, k] for i < 33
        """
    ).with_options(target="gpu", choose=lambda _, plans: max(plans, key=lambda plan: plan.lanes[1:]))
    arguments = {"a": ramp(90, dtype="float16"), "b": ramp(33, 127, 4, dtype="float16"), "p": 3}
    for got, wanted in zip(op(**arguments), op.reference(**arguments), strict=True):
        equal(got, wanted)


def test_a_gpu_sums_a_row_in_one_order_whatever_uses_it():
    x = np.random.default_rng(0).standard_normal((70, 640), "float32")
    alone = kgen.op(lambda x: x.sum(1)).with_options(target="gpu")(x)
    fused = kgen.op(lambda x: x.sum(1)[:, None, None] * (x[:, :24].reshape(70, 3, 8).transpose(0, 2, 1) * 0 + 1))
    equal(fused.with_options(target="gpu")(x)[:, 0, 0], alone)
