"""A call of each differentiable operator, as text. `f(2, 3)` is an array of random floats."""

import numpy as np

from kgen import ops

CALLS = """
adaptive_avg_pool2d(x, (4, 5)); adaptive_max_pool2d(x, (4, 5), True); avg_pool(x, 3, 2, 1, True, False)
avg_pool2d(x, 2); batch_norm(m, f(4), f(4) ** 2); batch_norm(x, None, None, f(4), f(4), True)
batch_to_space(f(4, 1, 2, 2), 2, 1); broadcast_to(f(3, 1), (2, 3, 4)); cast(m, "float64"); center_crop(x, 3)
channel_shuffle(x, 2); clip(m, -0.5, 0.5); clip(m, f(4), f(3, 1)); col2im(f(1, 6, 2), (2, 3)); concat([m, f(2, 4)])
crop(x, 1, 2, 3, 2); cummax(m, 1); cummin(m, 0, reverse=True); cumprod(m, 1); cumsum(m, 0, exclusive=True, reverse=True)
cumsum(m, 1); depth_concat([x, x]); depth_to_space(x, 2); dequantize(ids.astype("int8"), f(), dtype="float64")
elu(m, 0.7); embedding(ids, m); expand_dims(m, 1); fill_border(x, 1); fill_border(x, 1, "replicate"); flip(m)
fold(f(1, 4, 6), (3, 4), 2); from_blocked(f(1, 2, 2, 2, 4), 6); gather(m, 1, ids); gather(m, ids); gelu(m)
gelu(m, "tanh"); grid_sample(x, f(1, 2, 3, 2)); grid_sample(x, f(1, 2, 3, 2), "bicubic", "reflection")
group_norm(x, 2, f(4), f(4)); hardsigmoid(m); hardswish(m); im2col(x, 3, 2, 1); integral_image(m)
interpolate(x, (3, 11), mode="bilinear", antialias=True); interpolate(x, (4, 5), mode="area")
interpolate(x, (9, 4), mode="bicubic"); interpolate(x, (9, 4), mode="nearest-exact"); interpolate(x, scale_factor=2)
layer_norm(m, 4, f(4), f(4)); leaky_relu(m); log_softmax(m); logsumexp(m, 0); matrix_transpose(x); max(x, (1, 3))
max_pool(x, 3, 2, 1); max_pool2d(x, 2, 1, dilation=2, return_indices=True); mean(m, 1); min(m, 0, initial=0.1); mish(m)
moveaxis(x, 0, 2); normalize(x, f(4), f(4)); pad(m, (1, 2), "edge"); pad(m, 11, "wrap"); pad(m, 2); pad(m, 2, "reflect")
pad(m, 2, "wrap"); pad(m, 9, "reflect"); pad(x, 1, "symmetric"); pixel_shuffle(x, 2); pixel_unshuffle(x, 2)
prelu(x, f(4)); prod(m, 1); relu(m); relu(m, True); relu6(m); repeat(m, 2, 1); reshape(x, (8, -1))
resize(x, (4, 5), mode="area"); resize(x, (9, 4)); resize(x, (9, 4), mode="bicubic", antialias=True)
resize(x, (9, 4), mode="bilinear"); resize(x, scale_factor=2, mode="bilinear"); rms_norm(m, 4, f(4)); roll(m, 3, 1)
rot90(m); scatter_add(m, ids, f(2, 2)); scatter_nd(m, ids[1:, 1:], f(1, 4)); scatter_nd(m, ids[:, :1], f(2, 4), "mul")
sigmoid(m); silu(m); slice(m, [3], [0], [1], [-2]); softmax(m, 0); softplus(m, 2); space_to_batch(x, 2, 1)
space_to_depth(x, 2); split(m, [1, 3], 1); squeeze(x); stack([m, m], 1); std(m, 1); sum(m); swap_channels(f(3, 2, 2))
swapaxes(x, 1, 3); take(m, ids); take_along_axis(m, ids[:1]); tanh(m); tile(m, (2, 5)); to_blocked(x, 3); transpose(x)
unfold(x, 2, 2, 1); upsample(x, (2, 3)); upsample_zeros(x); var(m, 0); warp_affine(x, f(2, 3))
adaptive_avg_pool1d(m, 3); adaptive_avg_pool3d(x, (3, 2, 4)); adaptive_max_pool1d(m, 3); adaptive_max_pool3d(x, 3)
dequantize_accumulator(ids.astype("int32"), f(2), f(2), "float64")
"""
CASES = [call for line in CALLS.strip().splitlines() for call in line.split("; ")]


def parsed(call):
    """The op, its arguments and its keywords."""
    source = np.random.default_rng(0)

    def f(*shape):
        return source.normal(size=shape)

    name, _, rest = call.partition("(")
    names = {"f": f, "x": f(1, 4, 6, 6), "m": f(3, 4), "ids": np.array([[2, 0], [2, -2]])}
    return getattr(ops, name), *eval(f"given({rest}", names | {"given": lambda *args, **kwargs: (args, kwargs)})
