"""Size-generic kernels on the default device: driven by hand and through `kgen.load`, and beside those of the JIT."""

import itertools

import numpy as np
import pyopencl as cl
import pytest
from export_kit import Placed, noise

import kgen
from kgen import ops, runtime
from kgen.export import HostCall
from kgen.jit import bound
from kgen.program import Layout
from kgen.targets import GPU


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize(
    ("text", "last"), [("out[z, y, 2x] = in[z, y, x] + k", 33), ("out[z, x, y] = in[z, y, x] + k", None)]
)
def test_the_acl_form_takes_arguments_made_by_its_rule(tmp_path, text, last):
    op, vec_size, rng = kgen.op(f"k: int16; {text}"), 4, np.random.default_rng(0)
    source = kgen.load(op.export(tmp_path, "ZxYxX:int16", name="acl", abi="acl")[2]).source
    queue = runtime.default_queue()
    options = f"-DDATA_TYPE=short -DVEC_SIZE={vec_size}" + f" -DLAST_ACCESSED_X={last}" * bool(last)
    kernel = cl.Program(queue.context, source).build(options, cache_dir=False).acl_kernel
    for shape in [(2, 6, 37), (3, 1, 2)]:
        x = noise(rng, shape, "int16")
        wanted = op.reference(x, k=-5)
        tensors = [Placed(rng, x, "padded"), Placed(rng, np.ones_like(wanted), "padded")]
        buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=tensor.bytes) for tensor in tensors]
        arguments = []
        for tensor, buffer in zip(tensors, buffers):
            pairs = [(stride, stride * each) for stride, each in zip(tensor.strides[::-1], (vec_size, 1, 1))]
            arguments += [buffer, *map(np.uint32, (*itertools.chain(*pairs), tensor.offset))]
        grid = (-(-wanted.shape[2] // vec_size), *wanted.shape[1::-1])
        kernel(queue, grid, None, *arguments, *map(np.uint32, shape), np.int16(-5))
        got = np.empty_like(tensors[1].bytes)
        cl.enqueue_copy(queue, got, buffers[1])
        np.testing.assert_array_equal(got, tensors[1].holding(wanted))


@pytest.mark.parametrize(
    ("op", "pattern", "shapes", "way"),
    [
        (lambda x: ops.transpose(x, (3, 2, 1, 0)), "AxBxCxD:int16", [(11, 3, 2, 7), (3, 2, 1, 2)], "LOAD_TRANSPOSED"),
        (lambda x: ops.transpose(x, (0, 2, 1)) + 1, "Nx3xW:int32", [(2, 3, 11), (2, 3, 2)], "STORE_INTERLEAVED"),
        (lambda x: ops.transpose(x, (2, 0, 1)), "HxWx3:uint8", [(2, 11, 3), (1, 1, 3)], "LOAD_INTERLEAVED"),
        (lambda x: x[:, ::-1], "HxW:int8", [(2, 11), (2, 3)], "LOAD_BACKWARDS"),
        (lambda x: ops.max_pool(x, 3, 2, 1), "NxCxHxW:int16", [(2, 2, 5, 29), (1, 1, 3, 3)], "LOAD_EVERY_OTHER"),
    ],
)
def test_each_way_to_memory_takes_any_strides(tmp_path, op, pattern, shapes, way):
    op, rng = kgen.op(op), np.random.default_rng(7)
    loaded = kgen.load(op.with_options(vec_size=4).export(tmp_path, pattern, name="way")[2])
    assert way in loaded.source.partition("KERNEL void")[2]
    for shape in shapes:
        x = noise(rng, shape, pattern.partition(":")[2])
        views = x, np.asfortranarray(x), x[..., ::-1], np.broadcast_to(x[..., :1], shape)
        for view in views:
            np.testing.assert_array_equal(loaded(view), op.reference(view), strict=True)


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize("options", ["", "-DCPU -DNARROW_INDICES"])
def test_any_grid_is_right(tmp_path, options):
    source = kgen.load(kgen.op("out[x, y] = in[y, x]").export(tmp_path, "HxW:int32", name="turn")[2]).source
    queue, x = runtime.default_queue(), noise(np.random.default_rng(9), (300, 500), "int32")
    kernel = cl.Program(queue.context, source).build(f"-DVEC_SIZE=4 {options}", cache_dir=False).turn_kernel
    for grid, local in [((128, 125, 1), None), ((64, 3, 2), (64, 1, 1)), ((1,), None)]:
        given, out = kgen.to_device(x), kgen.to_device(np.zeros_like(x.T, order="C"))
        tensors = [(array.base_data, *np.int64([0, array.shape[1], 1])) for array in (given, out)]
        kernel(queue, grid, local, *tensors[0], *tensors[1], *np.int32(x.shape)).wait()
        np.testing.assert_array_equal(out.get(), x.T)


def test_sums_down_columns_and_resizing(tmp_path):
    rng = np.random.default_rng(8)
    total = kgen.load(ops.sum.with_options(vec_size=16).export(tmp_path, "HxW:int32", axis=0)[2])
    resize = kgen.op(lambda x: ops.resize(x, (70, 50), mode="bilinear"), name="resize")
    resized = kgen.load(resize.with_options(vec_size=8).export(tmp_path, "1x1xHxW:float32")[2])
    for shape in [(40, 211), (33, 17), (1, 64)]:
        x = noise(rng, shape, "int32")
        np.testing.assert_array_equal(total(x), x.sum(0))
        image = rng.random((1, 1, *shape), "float32")
        np.testing.assert_array_equal(resized(image), resize.reference(image))


def test_a_loaded_op_takes_views_device_arrays_out_and_quantized_arrays(tmp_path):
    pad = kgen.load(ops.pad.export(tmp_path, "HxW", pad_width=1)[2])
    x = noise(np.random.default_rng(1), (5, 40), "uint8")
    np.testing.assert_array_equal(pad(x[::-1, ::3]), np.pad(x[::-1, ::3], 1))
    np.testing.assert_array_equal(pad(kgen.to_device(x)).get(), np.pad(x, 1))
    out = np.ones((42, 7), "uint8").T
    assert pad(x=x, out=out) is out and np.array_equal(out, np.pad(x, 1))
    padded = pad(kgen.Quantized(x, 0.5, 9))
    assert padded.parameters == (0.5, 9) and np.array_equal(padded.data, np.pad(x, 1, constant_values=9))
    for wrong, error in [(x[0], kgen.ShapeError), (x.astype("complex64"), kgen.DTypeError)]:
        with pytest.raises(error):
            pad(wrong)


def test_the_grid_and_the_code_for_a_gpu(tmp_path):
    loaded = kgen.load(ops.matrix_transpose.with_options(vec_size=4).export(tmp_path, "NxHxW:int16")[2])
    x = noise(np.random.default_rng(4), (3, 45, 70), "int16")
    call = HostCall(loaded.recipe, [kgen.Spec(x.shape, x.dtype)], {})
    program = call.program(loaded.source, GPU, [Layout.dense(spec.shape) for spec in call.specs], 4)
    assert program.launches[0].local_size == (8, 8, 1)
    np.testing.assert_array_equal(runtime.run_program(program, [x])[0], x.swapaxes(1, 2))


def test_axes_that_vectors_span_may_still_have_gaps(tmp_path):
    double = kgen.load(kgen.op("out[y, x, c] = 2 * in[y, x, c]").export(tmp_path, "HxWx3:int32")[2])
    pixels = noise(np.random.default_rng(5), (4, 30, 4), "int32")
    for x in (pixels[..., :3], pixels[..., :3].copy(), pixels[..., 2::-1]):
        np.testing.assert_array_equal(double(x), 2 * x)


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("out[2y + d, x] = in[y, x] for d < 2", [[(0, 3)], [(1, 1)], [(3, 0)], [(2, 9)]]),
        ("in: [N]; at: int32; out[i] = in[clip(at[i] - 99, 0, N - 1)]", [[(1,), (9,)], [(50,), (40,)], [(0,), (0,)]]),
        ("in: [H, W]; out: [H*W]; out[(H - 1 - y)*W + x] = in[y, x]", [[(0, 3)], [(3, 0)], [(1, 1)], [(5, 7)]]),
        ("in: [H, W]; out: [300*H]; out[300y + x] = in[y, x]", [[(0, 400)], [(2, 300)], [(2, 0)]]),
        ("in: [H, W]; out[x] += in[y, x] * b[y + 5] for y < H", [[(0, 3), (0,)], [(2, 0), (1,)], [(2, 9), (7,)]]),
        ("in: [H, W]; out[y, 300y + x] = in[y, x]", [[(2, 400)]]),
        ("out[i + j] += a[i] * b[j]", [[(1,), (1,)], [(70,), (90,)]]),
    ],
)
def test_conditions_leave_unit_and_empty_extents_in(tmp_path, text, calls):
    op, rng = kgen.op(text).with_options(vec_size=4), np.random.default_rng(6)
    loaded = kgen.load(op.export(tmp_path)[2])
    for shapes in calls:
        arrays = [noise(rng, shape, "int32") for shape in shapes]
        np.testing.assert_array_equal(loaded(*arrays), op.reference(*arrays), strict=True)


@pytest.mark.parametrize(
    ("text", "shapes", "temporaries"),
    [
        ("a: inout; a[i] = a[i + 1]", [(50,)], 1),
        ("a: inout; a[0, j] = a[1, j]", [(3, 50)], 0),
        ("a: inout; b: [N, K]; a[i + 5] += b[i, k] for i < N", [(9,), (4, 3)], 0),
        ("a: inout; b: [N, K]; a[i + 5] += b[i, k] for i < N", [(2,), (40, 0)], 0),
    ],
)
def test_an_update_in_place_copies_only_what_it_may_overwrite(tmp_path, text, shapes, temporaries):
    op, rng = kgen.op(text).with_options(vec_size=4), np.random.default_rng(7)
    loaded = kgen.load(op.export(tmp_path, *(",".join("?" * len(shape)) + ":int32" for shape in shapes))[2])
    assert sum(tensor.role == "temporary" for tensor in loaded.recipe.tensors) == temporaries
    arrays = [noise(rng, shape, "int32") for shape in shapes]
    wanted = op.reference(*arrays)
    loaded(*arrays)
    np.testing.assert_array_equal(arrays[0], wanted, strict=True)


@pytest.mark.parametrize("text", ["out[S*y, S*x] = in[y, x]", "out[S*y + x] += in[y, x] for x < 2"])
def test_a_step_that_is_a_size_gives_the_shape_that_a_number_does(tmp_path, text):
    op, x = kgen.op(text).with_options(vec_size=4), np.arange(6, dtype="int32").reshape(3, 2)
    loaded = kgen.load(op.export(tmp_path, "HxW:int32")[2])
    for step in (2, 5):
        np.testing.assert_array_equal(loaded(x, S=step), op.reference(x, S=step), strict=True)


def test_arguments_come_in_the_order_of_the_map(tmp_path):
    text = "_top[y] max= in[y, x] * a; _sum[x] += in[y, x] - _top[y] * b; out[x] = _sum[x] * c / _sum[0]"
    recipe = kgen.load(kgen.op(text).export(tmp_path, "HxW:float32")[2]).recipe
    assert [tensor.name for tensor in recipe.tensors] == ["in", "out", "_top", "_sum"]
    assert recipe.values == ["a", "b", "c"]


def programs():
    counts = kgen.cache_info()
    return counts.builds + counts.disk_hits


def test_200_images_of_different_sizes_cost_few_builds():
    @kgen.op
    def prepare(image):
        small = ops.resize(image, (8, 20), mode="bilinear", layout="NHWC")
        return ops.pad(ops.transpose(small, (2, 0, 1)).astype("float32") / 255, 1)

    turn, rng = kgen.op("out[c, y, x] = in[y, x, c]"), np.random.default_rng(2)
    for op, count in [(turn, 200), (prepare, 20)]:
        before = programs()
        for size in rng.choice(70 * 70, count, replace=False):
            image = noise(rng, (size // 70 + 1, size % 70 + 1, 3), "uint8")
            np.testing.assert_array_equal(op(image), op.reference(image))
        assert programs() - before <= 10


def test_a_shape_that_stays_hot_gets_its_own_kernel(monkeypatch):
    monkeypatch.setattr(bound, "_HOT_BYTES", 5 * bound._CALL_BYTES)
    op = kgen.op("out[i] = in[i] * 3 + 1")
    for length in range(40, 45):
        op(np.arange(length))
    x, built = np.arange(1234), []
    for _ in range(8):
        before = programs()
        np.testing.assert_array_equal(op(x), x * 3 + 1)
        built.append(programs() - before)
    assert built[0] == 0 and sum(built) == 1


def test_a_shared_kernel_serves_only_shapes_that_take_its_path():
    @kgen.op
    def op(x):
        return x.T if x.shape[0] > x.shape[1] else x[1:] * x.shape[0]

    for shape in [(5, 4), (6, 4), (7, 5), (9, 5), (5, 5), (20, 3), (2, 30), (1, 1), (0, 2)]:
        x = noise(np.random.default_rng(3), shape, "int32")
        np.testing.assert_array_equal(op(x), x.T if shape[0] > shape[1] else x[1:] * shape[0])


def test_shared_shapes_are_still_proved():
    op = kgen.op("out[i] = in[i + 20] for i < 4")
    for length in range(30, 35):
        assert op(np.arange(length)).tolist() == [20, 21, 22, 23]
    with pytest.raises(kgen.BoundsError):
        op(np.arange(23))
