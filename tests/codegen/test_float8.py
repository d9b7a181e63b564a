"""The 8-bit floats have ml_dtypes' bits: in conversions, in arithmetic and in reductions."""

import ml_dtypes
import numpy as np
import pytest

import kgen

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["float8_e4m3fn", "float8_e5m2"])
def codes(request):
    return np.arange(256, dtype="uint8").view(getattr(ml_dtypes, request.param))


def same(got, want):
    """Equal bits, but that any NaN stands for another."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    bits = f"u{got.itemsize}"
    differs = (got.view(bits) != want.view(bits)) & ~(np.isnan(got) & np.isnan(want))
    assert not differs.any(), (np.argwhere(differs)[:4], got[differs][:4], want[differs][:4])


def both(op, *args, **kwargs):
    return op(*args, **kwargs), op.reference(*args, **kwargs)


def around_every_tie(codes, dtype):
    values = np.unique(codes.astype("float64"))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    values = np.array([-beyond, *values, beyond])
    info = np.finfo(dtype)
    extremes = [-0.0, np.inf, -np.inf, np.nan, -np.nan, info.max, info.min, info.smallest_subnormal]
    points = np.array([*values, *(values[1:] + values[:-1]) / 2, *extremes], dtype)
    return np.concatenate([points, np.nextafter(points, info.max), np.nextafter(points, info.min)])


def test_conversions_have_ml_dtypes_bits(codes):
    name = codes.dtype.name
    sources = [around_every_tie(codes, dtype) for dtype in ("float16", "float32", "float64")]
    sources.append(np.arange(-70000, 70000, 7, dtype="int32"))
    narrow = kgen.op(lambda *sources: [source.astype(name) for source in sources])
    for results in both(narrow, *sources):
        for got, source in zip(results, sources):
            np.testing.assert_array_equal(got.view("uint8"), source.astype(name).view("uint8"), source.dtype.name)
    for single, half, whole in both(kgen.op("a[i] = float32(q[i]); b[i] = float16(q[i]); c[i] = int8(q[i])"), codes):
        same(single, codes.astype("float32"))
        same(half, codes.astype("float16"))
        same(whole, np.nan_to_num(single).clip(-128, 127).astype("int8"))


def test_arithmetic_on_every_pair(codes):
    def results(a, b):
        return a + b, a * b, a / b, a < b, np.where(a == b, -a, abs(b)), a * 0.3 + b, np.isfinite(a) & np.isnan(b)

    a, b = np.meshgrid(codes.view("uint8"), codes.view("uint8"))
    a, b = a.view(codes.dtype), b.view(codes.dtype)
    for found in both(kgen.op(results), a, b):
        for got, want in zip(found, results(a, b)):
            same(got, want)


def test_numbers_beyond_the_type_stay_finite(codes):
    def results(q, gain):
        return q / 100000, q * gain, np.clip(q, -1e6, np.inf), q < 100000, q > -gain, q == 17

    for found in both(kgen.op(results), codes, 2.0**17):
        for got, want in zip(found, results(codes.astype("float32"), 2.0**17)):
            same(got, want if want.dtype == bool else want.astype(codes.dtype))


def test_saturation_stops_at_the_largest_number(codes):
    x, largest = np.float32([1e9, -np.inf, np.nan, 1.3]), float(ml_dtypes.finfo(codes.dtype).max)
    for got in both(kgen.ops.cast, x, codes.dtype, saturate=True):
        same(got, np.float32([largest, -largest, np.nan, 1.3]).astype(codes.dtype))


def test_reductions_run_in_float32(codes):
    q = np.random.default_rng(0).integers(-6, 5, (5, 100)).astype(codes.dtype)
    ids, wide = np.arange(100) % 3, q.astype("float32")
    op = kgen.op("best: [3]; total[y] += q[y, x]; top[y] max= q[y, x]; best[ids[x]] max= q[0, x]")
    wanted = wide.sum(1), wide.max(1), np.array([wide[0, n::3].max() for n in range(3)])
    for found in (*both(op, q, ids), op.with_options(target="gpu")(q, ids)):
        for got, want in zip(found, wanted):
            same(got, want.astype(codes.dtype))


def test_an_export_takes_a_type_that_its_pattern_names(codes, tmp_path):
    op = kgen.op("out[i] = q[i] * gain", name="scaled")
    loaded = kgen.load(op.export(tmp_path, f"N:{codes.dtype.name}")[2])
    same(loaded(codes, gain=0.3), codes * 0.3)


def test_pytorchs_tensors_keep_their_type(codes):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(256, dtype=torch.uint8).view(getattr(torch, codes.dtype.name))
    flipped = kgen.ops.flip(tensor)
    assert flipped.dtype == tensor.dtype
    assert flipped.view(torch.uint8).tolist() == list(range(256))[::-1]
