"""Programs as people write them in NumPy run unchanged as ops, fuse, and share kernels between sizes."""

import subprocess
import sys

import einops
import numpy as np
import pytest
from PIL import Image

import kgen

RANDOM = np.random.default_rng(0)
MEAN = np.array([0.48145466, 0.4578275, 0.40821073], dtype=np.float32)
STD = np.array([0.26862954, 0.26130258, 0.27577711], dtype=np.float32)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def clip_preprocess(image, size=16):
    height, width = image.shape[:2]
    top, left = (height - size) // 2, (width - size) // 2
    pixels = image[top : top + size, left : left + size].astype(np.float32) / 255.0
    pixels = (pixels - MEAN) / STD
    return np.expand_dims(pixels.transpose(2, 0, 1), 0)


def softmax(x, axis=-1):
    e = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def causal_softmax(scores):
    mask = np.tril(np.ones_like(scores, dtype=bool))
    return softmax(np.where(mask, scores * 0.125, -np.inf))


def layer_norm(x, gain, bias, eps=1e-5):
    mean = x.mean(-1, keepdims=True)
    variance = x.var(-1, keepdims=True)
    return gain * (x - mean) / np.sqrt(variance + eps) + bias


def rms_norm(x, gain):
    return x / np.sqrt(np.mean(np.square(x), axis=-1, keepdims=True) + 1e-6) * gain


def rope(x, positions):
    frequencies = 1.0 / 10000 ** (np.arange(0, x.shape[-1], 2, dtype=np.float32) / x.shape[-1])
    angles = np.outer(positions, frequencies)
    angles = np.concatenate([angles, angles], axis=-1)
    first, second = np.split(x, 2, axis=-1)
    return x * np.cos(angles) + np.concatenate([-second, first], axis=-1) * np.sin(angles)


def interleaved_rope(x, cos, sin):
    out = np.empty_like(x)
    out[..., 0::2] = x[..., 0::2] * cos - x[..., 1::2] * sin
    out[..., 1::2] = x[..., 0::2] * sin + x[..., 1::2] * cos
    return out


def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -log_probabilities[np.arange(len(labels)), labels]


def patches(images):
    return einops.rearrange(images, "b (h p) (w q) c -> b (h w) (p q c)", p=2, q=2)


def decode_step(token, position, embeddings, weights, keys, values):
    q, k, v = einops.rearrange(embeddings[token] @ weights, "(three head d) -> three head d", three=3, head=2)
    keys[:, position] = k
    values[:, position] = v
    scores = np.einsum("hd,htd->ht", q, keys[:, : position + 1]) / q.shape[-1] ** 0.5
    return np.einsum("ht,htd->hd", softmax(scores), values[:, : position + 1]).ravel()


#: Each program, with its arguments for a size, and the most kernels that a call may launch.
PROGRAMS = [
    (clip_preprocess, lambda n: [RANDOM.integers(0, 256, (n, 2 * n, 3), "uint8")], 1),
    (causal_softmax, lambda n: [normal(2, n, n)], 1),
    (layer_norm, lambda n: [normal(n, 64), normal(64), normal(64)], 1),
    (rms_norm, lambda n: [normal(n, 64), normal(64)], 1),
    (rope, lambda n: [normal(2, n, 16), np.arange(n, dtype="float32")], 1),
    (interleaved_rope, lambda n: [normal(2, n, 16), normal(n, 8), normal(n, 8)], 1),
    (cross_entropy, lambda n: [normal(n, 50), RANDOM.integers(0, 50, n)], 3),
    (patches, lambda n: [normal(2, 2 * n, 8, 3)], 1),
]


def builds():
    return kgen.cache_info().builds


@pytest.mark.parametrize(("function", "arguments", "launches"), PROGRAMS, ids=[row[0].__name__ for row in PROGRAMS])
def test_programs_fuse_and_take_changing_sizes(function, arguments, launches):
    op, before = kgen.op(function), builds()
    for n in range(33, 39):
        given = arguments(n)
        np.testing.assert_allclose(op(*given), function(*given), 1e-5, 1e-5, strict=True)
    assert len(op.lower(*given).launches) <= launches
    assert builds() - before <= 3 * launches


def test_a_decode_loop_updates_its_cache():
    op, embeddings, weights = kgen.op(decode_step), normal(10, 8), normal(8, 48)
    caches, twins = np.zeros((2, 2, 2, 64, 8), "float32")
    for position in range(33, 39):
        before, given = builds(), (np.array(position % 10), position, embeddings, weights)
        np.testing.assert_allclose(op(*given, *caches), decode_step(*given, *twins), 1e-4, 1e-4, strict=True)
        assert position < 36 or builds() == before
    np.testing.assert_allclose(caches, twins, 1e-5, 1e-5)


def test_pillows_images_are_arrays():
    pixels = RANDOM.integers(0, 256, (20, 24, 3), "uint8")
    image = Image.fromarray(pixels)
    np.testing.assert_array_equal(kgen.op(clip_preprocess)(image), clip_preprocess(pixels))
    np.testing.assert_array_equal(kgen.ops.center_crop.reference(image, 2, layout="HWC"), pixels[9:11, 11:13])
    np.testing.assert_array_equal(kgen.ops.stack.reference([image, image]), [pixels, pixels])


def test_layouts_may_leave_out_the_batch():
    x = normal(4, 6, 2)
    shuffled = kgen.ops.channel_shuffle.reference(x, 2, layout="CHW")
    np.testing.assert_array_equal(shuffled, x[[0, 2, 1, 3]])


def test_pytorchs_types_name_types():
    torch = pytest.importorskip("torch")
    op = kgen.op(lambda x, dtype: (x.astype(dtype), x.sum(dtype=torch.float64), kgen.tensor(2, torch.bool)))
    assert [result.dtype.name for result in op.reference(normal(2), torch.bfloat16)] == ["bfloat16", "float64", "bool"]
    assert kgen.Spec((2,), torch.int8).dtype == "int8"


def test_einops_may_be_imported_inside_the_op():
    script = """if True:
        import numpy as np, kgen
        @kgen.op
        def turned(x):
            from einops import rearrange
            return rearrange(x, "a b -> b a")
        assert turned.reference(np.ones((2, 3))).shape == (3, 2)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.filterwarnings("error")
def test_the_results_of_broadcast_arrays_are_inputs_like_any_other():
    a, b = np.broadcast_arrays(normal(3), normal(2, 1))
    np.testing.assert_array_equal(kgen.op(lambda a, b: a + b)(a, b), a + b)


@pytest.mark.parametrize("layer", [-1, np.int64(1)])
def test_chained_subscripts_write_only_their_elements(layer):
    @kgen.op
    def store(cache, layer, new):
        cache[layer][5] = new

    cache, new = np.zeros((2, 64, 8), "float32"), normal(8)
    store(cache, layer, new)
    assert np.array_equal(cache[1, 5], new) and np.count_nonzero(cache) == 8
    assert len(store.lower(cache, layer, new).launches) == 1


def test_a_product_of_8_bit_floats_does_not_overflow():
    x = np.full((2, 4), 16).astype(kgen.dtypes.resolve("float8_e4m3fn"))
    np.testing.assert_array_equal(kgen.op(lambda x: x @ x.T).reference(x), x @ x.T, strict=True)
