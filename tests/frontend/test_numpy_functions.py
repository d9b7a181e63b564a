"""NumPy's functions, methods and indexing mean on traced tensors what they mean on arrays."""

# ruff: noqa: E501

import einops
import numpy as np
import pytest

import kgen

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.normal(0, 2, (2, 3, 4)).astype("float32"),
    "m": RANDOM.normal(0, 2, (4, 4)).astype("float32"),
    "v": np.float32([1.5, -2, 0, 4]),
    "odd": np.float32([[1, np.nan, -np.inf], [np.nan] * 3, [np.inf, -0.0, 2]]),
    "u": np.uint8([[200, 100, 0, 7], [255, 255, 1, 9]]),
    "n": np.int64([[15, -25, 3], [4, 0, -1]]),
    "ids": np.int32([[1, -1], [0, 1]]),
    "k": np.int64([2, 0]),
    "one": np.array(1),
    "none": np.zeros((0, 3), "float32"),
}
SAME = """
x.sum(), x.sum(1), x.sum((0, -1), keepdims=True), u.sum(0), u.sum(dtype="uint8"), (x > 0).sum(), none.sum(0), x.sum(())
np.sum(x, 1, None, None, True), np.sum(x, where=x > 0, initial=2), x.prod(-1), np.add.reduce(x), np.maximum.reduce(x, 1)
x.mean(), n.mean(1), u.mean(dtype=np.float64), x.astype("float16").mean(0), np.mean(x, 2, where=v > 0)
x.var(), x.std(1), x.var(-1, ddof=1, keepdims=True), np.std(n, 0), np.ptp(u, 1)
x.max(), x.min(1), np.amax(odd, 1), none.max(0, initial=-1), np.min(x, 0, where=x > 0, initial=9)
x.argmax(), x.argmin(1), np.argmax(odd, 1, keepdims=True), np.count_nonzero(n, 1)
(x > 3).any(), n.all(1), odd.any(1), none.all(0), none.any(), np.logical_or.reduce(n > 3), np.allclose(x, x + 1e-9)
np.nansum(odd, 0), np.nanmean(odd, 1), np.nanmax(odd, 1), np.nanmin(odd, 0), np.nanprod(odd[0, :2]), np.nanmax(n)
np.average(x, 2, v), np.average(x, weights=abs(x)), np.average(x, (2, 1), m[:, :3]), np.average(n, 1, [1, 2, 3])
np.linalg.norm(x), np.linalg.norm(x, axis=-1, keepdims=True), np.linalg.norm(m, "fro"), np.linalg.norm(n, 1, 0)
np.linalg.norm(v, np.inf), np.linalg.norm(v, 0), np.linalg.norm(v, 3), np.linalg.vector_norm(x, axis=(0, 1), ord=-np.inf)
x.cumsum(), u.cumsum(1), np.cumsum(u, 0, "uint8"), x.cumprod(-1), np.cumsum(x > 0, 0), one.cumsum(), none.cumsum(0), np.nancumsum(odd[:, 0])
np.add.accumulate(u), np.maximum.accumulate(odd, 1), np.minimum.accumulate(n, axis=1), np.logical_or.accumulate(n > 3, 1)
np.cumulative_sum(n, axis=1, include_initial=True), np.cumulative_prod(v), np.add.reduce(u, 1, "uint8")
np.isin(n, [3, 4]), np.isin(n, ids, invert=True), np.array_equal(odd, odd), np.array_equal(odd, odd, True), np.array_equal(v, m), np.sinc(v)
np.kron(x, m), np.convolve(v, m[0, :2]), np.convolve(v[:2], x.ravel(), "same"), np.convolve(v, m[0, :3], "same"), np.convolve(v, v, "valid")
np.diff(x), np.diff(u, 2), np.diff(n > 0, axis=0), np.diff(n, prepend=0, append=n[:, :1])
np.where(x > 0, x, 0), np.where(n, 1, n), np.where(v > 0, m, -np.inf), np.select([x > 1, x < -1], [x, -x], 0)
np.clip(x, -1, 1), x.clip(min=0), x.clip(None, v), np.clip(u, 5, 300), np.clip(x, None, None)
x.round(), np.round(x, 2), np.round(x * 50, -1), np.round(n, -1), np.round(u), np.fix(x)
np.nan_to_num(odd), np.nan_to_num(odd, nan=7, posinf=1), np.isposinf(odd), np.isneginf(odd), np.nan_to_num(n)
np.isclose(odd, odd), np.isclose(odd, odd, equal_nan=True), np.isclose(n, 3), np.isclose(v, n[0, 2], atol=1.2)
np.square(u), np.reciprocal(v), np.reciprocal(n[0]), np.fabs(v), np.deg2rad(x), np.degrees(x), np.logical_xor(n, 1)
*np.divmod(n, 4), *np.modf(odd), np.heaviside(odd, 0.5), np.float_power(v, 2), np.positive(x), x.conj(), x.real
np.add(u, u, dtype="int32"), np.multiply.outer(v, m), np.divide(m, v, out=np.ones_like(m), where=v != 0)
x - [1, 2, 3, 4.5], np.maximum(n, (1, 2, 3)), [v, v] * u, np.polyval(v, x), x.view("uint32"), x.astype(x.dtype, copy=False)
x.ravel(), x.flatten("F"), x.reshape(6, 4, order="F"), x[:1].squeeze(), np.squeeze(x[:1, :1], 1), np.expand_dims(x, (0, -1))
x.swapaxes(0, -1), x.mT, np.fliplr(x), np.flipud(x), np.rot90(x), np.rot90(x, -1, (1, 2)), np.rot90(x, 2)
np.atleast_1d(one), *np.atleast_2d(v, x), *np.atleast_3d(one, v, m), np.broadcast_to(v, (2, 4)), *np.broadcast_arrays(v, u)
*np.meshgrid(v, k), *np.meshgrid(v, k, [1, 2, 3], indexing="ij", sparse=True)
np.tile(v, (2, 2)), x.repeat(2, 1), np.repeat(v, np.array([1, 0, 2, 1])), np.roll(x, 1), np.roll(x, (1, -2), (0, 2))
np.pad(m, 1), np.pad(u, ((1, 0), (0, 2)), constant_values=9), np.pad(m, (1, 2), "reflect"), np.pad(n, np.array([1, 1]), "edge")
np.pad(n, 1, constant_values=((1, 2), (3, 4))), np.pad(n, 1, constant_values=1.5), np.pad(v, 1, constant_values=-np.inf)
*np.split(x, 2, -1), *np.split(v, [1, 9]), *np.array_split(v, 3), *np.hsplit(m, 2), *np.vsplit(m, [1]), *np.dsplit(x, 2)
np.tril(x), np.triu(m, 1), np.tril(v, -1), np.triu(m > 0), np.diag(v, -1), np.diag(m, 1), x.diagonal(-1, 2, 0), x.trace()
np.lib.stride_tricks.sliding_window_view(m, (2, 3)), np.lib.stride_tricks.sliding_window_view(x, 2, axis=1)
np.concatenate([x, x], -1), np.concatenate((v, [1, 2])), np.concatenate(x), np.concatenate([u, n], None, dtype="float32")
np.stack([v, np.ones(4, "float32")], 1), np.vstack([v, m]), np.hstack([v, one]), np.hstack([m, m]), np.dstack([m, m])
np.column_stack([v, m]), np.append(v, m), np.append(m, [v], axis=0)
np.zeros_like(u), np.ones_like(x, bool), np.full_like(n, 2.7), np.full_like(x, v), np.zeros_like(v, shape=(2, 1)), np.copy(v)
np.zeros(3, like=x), np.ones((1, 2), "int8", like=x), np.full(2, 0.1, "float64", like=x), np.asarray(x, "float16", like=x)
np.arange(3, like=x), np.arange(9, 2, -3, like=x), np.arange(1, 3, dtype="float32", like=x), np.arange(0, 1, 0.25, like=x)
x @ m, v @ m, m @ v, v @ v, x @ x.mT, x[:, None] @ x.mT, np.eye(4, dtype="float32") @ m, u @ u.T, (m > 0) @ (m > 1), none.T @ none
np.dot(x, m), x.dot(v), np.dot(v, one.astype("float32")), np.inner(x, m), np.vdot(m, m), np.outer(v, m), np.vecdot(x, v)
np.tensordot(x, x, ([0, 2], [0, 2])), np.tensordot(x, m, 1), np.tensordot(v, v, 0), np.cross(n, n[0]), np.cross(x, x[::-1], axis=1)
np.einsum("bij,bkj->bik", x, x), np.einsum("ii", m), np.einsum("ii->i", m), np.einsum("ji", m), np.einsum("...j, jk", x, m)
np.einsum("i,ij,j->", v, m, v), np.einsum("i...,i...->...", x, x[:, :1]), np.einsum("ij->j", u), np.einsum(x, [0, ..., 1], v, [1])
np.einsum("ij,ij->i", m, m[:1], optimize=True), np.einsum("ij->", u, dtype="int32"), np.einsum("i,j", v, v)
x[ids], x[:, ids], x[..., k], x[k - 1, :, k], x[:, k, k], x[1, :, k], x[:, 1, k], x[None, ids, ..., None, k], x[ids, k, ids]
m[-1, one], x[one], x[:, one], x[one, one], v[one], x[..., one], x[[1, 0]], x[:, [[-1], [0]], [1, 2]], x[[]], x[k[1:], ..., 1, 1], x[[one, one]]
n[np.arange(2), k], x[np.arange(2)[:, None], ids], x[:, np.array([True, False, True])], x[np.eye(2, 3, dtype=bool)], x[range(2)]
m[ids[..., 0]], v[ids[..., 0]] + k.astype("float32"), m[ids[..., 0], ids[..., 1]].sum(), x[x.argmax(0)[0]], x[u[0, 2:3]]
m[k[..., None], k[..., None, :]], v[ids[..., :1]] * m[..., :2, :2], m[k[..., None], k[...]], v[ids[..., 0]][..., None], x[..., one][1]
np.take(x, ids), x.take(k, 1), np.take(v, n, mode="clip"), np.take(v, n, mode="wrap"), np.take(x, 1, -1), np.take(x, [0, 1], 0)
np.take_along_axis(x, x.argmax(-1, keepdims=True), -1), np.take_along_axis(x, ids[:1, None], 2), np.take_along_axis(x, k, None)
einops.rearrange(x, "a b (c d) -> (d a) c b", d=2), einops.rearrange([v, v], "a b -> b a"), einops.rearrange(x, "a ... -> ... 1 a")
einops.reduce(x, "a b (c 2) -> c a", "max"), einops.reduce(x, "a b c -> a 1", "mean"), einops.reduce(n > 0, "a b -> b", "any")
einops.repeat(m, "h w -> (h 2) c w", c=3), einops.einsum(x, m, "a b in, in out -> a out"), einops.pack([x, x[..., 0]], "a b *")[0]
x[x > 0].sum(), np.mean(x[x > 0] ** 2), x[x[..., 0] > 0].sum(0), x[:, :, v > 0].mean(axis=-1), n[n > 99].any()
m[np.ix_(k, k)], np.pad(m, 1, constant_values=m.min()), m.view("uint8"), m.view("int64"), (m > 0).view("int8"), m.view()
"""
UPDATES = """
x[x > 0] = np.sqrt(x[x > 0]); m[~(m > m.mean())] = np.clip(m[~(m > m.mean())], 0, 1)
x[x[..., 0] > 0, 1] = 9; x[1, :2][:, v > 0] *= 2; m[v > 0, 1:] -= m[v > 0, :3]
np.fill_diagonal(m, v[:3]); np.fill_diagonal(x[0], 0); m[0] = v[None]
y = k.sum(); y /= 4; v += y
x[x < 0] = 0
x[:, :, v > 0] = one
x[x[..., 0] > 0] = v
x[x > 1] *= 2
big = x > 1; x[big] = np.sqrt(x[big]) - x.max()
x[np.eye(2, 3, dtype=bool)] = 7
np.maximum(x, 0, out=x)
np.exp(v, out=m[1:3]); np.sum(x, (0, 1), out=v)
m @= m
y = x.swapaxes(0, 1); y *= 2
y = np.rot90(m); y += v
a, b = np.split(m, 2); a -= b
y = np.expand_dims(v, 0).ravel(); y += 1
y = v.flatten(); y += 1
y = v.astype("float32", copy=False); y += 1
y = v.copy(); y /= np.sqrt(3); m[0] = y * y.itemsize
y = np.empty_like(v); y[::2] = v[1::2]; y[1::2] = [5, 6]; y[0] += 1; v[:] = y
m[1:].fill(3); np.copyto(v, 9, where=v > 0); np.nan_to_num(odd, copy=False)
np.add.at(v, ids, 1); np.maximum.at(m, (k, k), v[:2]); np.add.at(x, (0, [1, 1]), v)
m[np.arange(4), np.arange(4)] = v
m[k] = v; v[k] = 0; x[:, k] = m[:2]
x[one, k, [3, 1]] = [7, 8]; m[:, one] = v; x[k // 2, :, one] = np.ones((1, 1, 3))
m[k] += 1; v[[3, -3]] *= v[:2]; x[:, np.array([True, False, True])] = m[2:]
np.put_along_axis(x, x.argmax(1, keepdims=True), -9, 1)
y = np.zeros_like(m); y[np.arange(2), k] = 1; m += y
"""
REFUSALS = [
    ("np.sort(x)", kgen.NotationError, "np.sort cannot be traced"),
    ("x.argsort()", kgen.NotationError, "np.argsort cannot be traced"),
    ("np.fft.fft(x)", kgen.NotationError, "np.fft.fft cannot be traced"),
    ("np.gcd(n, n)", kgen.NotationError, "np.gcd cannot be traced"),
    ("np.subtract.reduce(x)", kgen.NotationError, "np.subtract.reduce cannot be traced"),
    ("np.pad(x, 1, 'mean')", kgen.NotationError, "mode='mean'"),
    ("np.var(x, where=x > 0)", kgen.NotationError, "np.var .*'where'"),
    ("np.where(x > 0)", kgen.NotationError, "depends on data"),
    ("x[x > 0]", kgen.NotationError, "depends on data"),
    ("x[x > 0].max()", kgen.NotationError, "depends on data"),
    ("x[x > 0] + x[x < 0]", kgen.NotationError, "another mask"),
    ("x[x > 0] + x[x > 1]", kgen.NotationError, "another mask"),
    ("m[m > 0] + m[m.T > 0]", kgen.NotationError, "another mask"),
    ("m[v > 0] + m[:, v > 0]", kgen.NotationError, "broadcasting one selection"),
    ("x[True]", kgen.ShapeError, "True cannot index"),
    ("v[one:]", kgen.ShapeError, "a tensor's value"),
    ("x.view(6, 4)", kgen.DTypeError, "use reshape"),
    ("v[1:].view('int64')", kgen.ShapeError, "no whole number"),
    ("np.add(v, v, dtype='int32')", kgen.DTypeError, "float32 to int32"),
    ("np.einsum('ii->i', m).fill(0)", kgen.NotationError, "cannot be written to"),
    ("x.max().item()", kgen.NotationError, r"x.item\(\) cannot be traced"),
    ("np.arange(4)[k]", kgen.NotationError, r"kgen.constant\(table\)"),
    ("np.add(v, 1, out=np.ones(4))", kgen.NotationError, "into a NumPy array"),
    ("np.add(u, 0.5, out=u)", kgen.DTypeError, "float32 to uint8"),
    ("v.__setitem__(ids, m[:2, :2])", kgen.RaceError, "written twice"),
    ("x[v]", kgen.DTypeError, "not float32"),
    ("x[[2]]", kgen.BoundsError, "position 2"),
    ("x[k]", kgen.BoundsError, "2"),
    ("x[k, :, k, k]", kgen.ShapeError, "too few axes"),
    ("x[v > 0]", kgen.ShapeError, "mask"),
    ("x[:, k, n[0]]", kgen.ShapeError, "broadcast"),
    ("m @ x", kgen.ShapeError, r"\(4, 4\) and \(2, 3, 4\)"),
    ("np.einsum('ij,j', m, k)", kgen.ShapeError, "4 and 2"),
    ("np.einsum('ij->k', m)", kgen.NotationError, "each from an operand"),
    ("np.einsum('ij', x)", kgen.ShapeError, "'ij' for 3 axes"),
    ("x.sum(3)", kgen.ShapeError, "out of range"),
    ("np.split(v, 3)", kgen.ShapeError, "multiple of 3"),
]


def function_of(body):
    scope = {"np": np, "einops": einops}
    exec(f"def function({', '.join(ARRAYS)}): {body}", scope)
    return scope["function"]


@pytest.mark.parametrize(
    "body",
    [f"return {line}" for line in SAME.strip().splitlines()]
    + [f"{line}; return x, m, v, odd" for line in UPDATES.strip().splitlines()],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
def test_results_are_numpys(body):
    function = function_of(body)
    results = kgen.op(function).reference(**ARRAYS)
    wanted = function(**{name: array.copy() for name, array in ARRAYS.items()})
    assert len(results) == len(wanted)
    for place, (got, want) in enumerate(zip(results, wanted)):
        tolerance = 1e-3 if got.dtype == "float16" else 2e-6
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=f"result {place}", strict=True)


@pytest.mark.parametrize(("expression", "error", "message"), REFUSALS)
def test_the_rest_is_refused_by_name(expression, error, message):
    with pytest.raises(error, match=message):
        kgen.op(function_of(f"return {expression}")).reference(**ARRAYS)


def test_functions_take_the_elements_of_a_statement():
    @kgen.op
    def rounded(x):
        i, out = kgen.indices(i=4), kgen.tensor()
        out[i] = np.where(i > 0, np.round(np.clip(x[i - 1], -1, 1.26), 1), np.square(x[i]))
        return out

    assert rounded.reference(ARRAYS["v"]).tolist() == np.float32([2.25, 1.3, -1, 0]).tolist()
