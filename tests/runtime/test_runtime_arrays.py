"""Arrays as people bring them give the clean result, by every route to the device."""

import ml_dtypes
import numpy as np
import pyopencl as cl
import pytest
from numpy.lib.stride_tricks import as_strided
from pyopencl.array import Array
from runtime_kit import call, copier, elementwise, mirrored, numbers, same, view_like

from kgen import errors, runtime
from kgen.program import Layout, Spec
from kgen.runtime import staging
from kgen.targets import CPU, GPU

SHAPE = (4, 6)
WRITEABLE = {
    "dense": lambda base: base[:24].reshape(SHAPE),
    "offset": lambda base: base[3:27].reshape(SHAPE),
    "transposed": lambda base: base[:24].reshape(6, 4).T,
    "reversed with gaps": lambda base: base.reshape(8, 12)[::-2, ::-2],
    "big-endian": lambda base: base[:24].view(">u4").reshape(SHAPE),
    "unaligned": lambda base: base.view("u1")[1:97].view("u4").reshape(SHAPE),
    "odd strides": lambda base: as_strided(base, SHAPE, (42, 6)),
}
VIEWS = {**WRITEABLE, "broadcast": lambda base: np.broadcast_to(base[5:11], SHAPE)}
ROUTES = ["wrapped", "transferred", "device"]


def target_for(route):
    return GPU if route == "transferred" else None


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", VIEWS)
def test_any_view_is_read(kind, route):
    base = numbers(96)
    view = VIEWS[kind](base)
    view.flags.writeable = False
    runner, given = copier(SHAPE, target=target_for(route)), mirrored(base, view)[1] if route == "device" else view
    for _ in range(2):
        result = call(runner, given)
        assert isinstance(result, Array if route == "device" else np.ndarray)
        same(result, view)
    assert len(runner.lowered) == 1


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", WRITEABLE)
def test_any_view_is_written_and_nothing_around_it(kind, route, in_place):
    base, expected, source = numbers(96), numbers(96), numbers(*SHAPE) + 1000
    view = VIEWS[kind](base)
    whole, out = mirrored(base, view) if route == "device" else (base, view)
    if in_place:
        runner = elementwise("s0 += 7;", SHAPE, output_slots=(0,), target=target_for(route))
        assert call(runner, out) is out
        assert call(runner, out) is out
        VIEWS[kind](expected)[...] += 14
    else:
        assert call(copier(SHAPE, target=target_for(route)), source, out=out) is out
        VIEWS[kind](expected)[...] = source
    same(runtime.to_host(whole).view("u4"), expected)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("shape", [(), (0, 3), (5,)])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "bool", ">c16"])
def test_odd_shapes_and_types(dtype, shape, route):
    array = np.asarray(numbers(*shape) + 1).astype(dtype)
    given = runtime.to_device(array) if route == "device" else array
    result = call(copier(shape, dtype, target=target_for(route)), given)
    same(result.get() if route == "device" else result, array)


def test_big_endian_complex_numbers_on_the_device_swap_each_part():
    array = (numbers(5) + 2j).astype(">c8")
    same(call(copier((5,), "c8"), mirrored(array, array)[1]), array)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("source", "destination"),
    [(np.s_[:-1], np.s_[1:]), (np.s_[::-1], np.s_[:]), (np.s_[::2], np.s_[1::2]), (np.s_[::8], np.s_[-32:])],
)
def test_out_may_overlap_an_input(source, destination, route):
    base, expected = numbers(256), numbers(256)
    expected[destination] = base[source]
    whole, given, out = base, base[source], base[destination]
    runner = copier(out.shape, target=target_for(route))
    if route == "device":
        (whole, given), out = mirrored(base, given), mirrored(base, out)[1]
        call(runner, given, out=out)  # The same layouts without overlap must not set a precedent.
        out = view_like(whole, base, base[destination])
    call(runner, given, out=out)
    same(runtime.to_host(whole).view("u4"), expected)


def test_overlap_is_seen_through_a_sub_buffer():
    queue, base = runtime.default_queue(), numbers(4096)
    whole = cl.array.to_device(queue, base)
    skipped = queue.device.mem_base_addr_align // 32
    tail = Array(queue, 4096 - skipped, "u4", data=whole.data.get_sub_region(4 * skipped, 4 * (4096 - skipped)))
    call(copier(tail.shape), whole[:-skipped], out=tail)
    same(whole, np.concatenate([base[:skipped], base[:-skipped]]))


def test_written_arrays_may_interleave_but_not_share_elements():
    runner, base = elementwise("s0 = 1; s1 = 2;", (4,), inputs=0, output_slots=(0, 1)), numbers(8)
    with pytest.raises(errors.RaceError, match="`a` and `b`"):
        runner([], [base[:4], base[3:7]], {})
    same(base, numbers(8))
    runner([], [base[::2], base[1::2]], {})
    assert base.tolist() == [1, 2] * 4


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        ([0] * 4, errors.DTypeError, "not list"),
        (np.zeros(5, "u4"), errors.ShapeError, r"\(5,\).*\(4,\)"),
        (np.zeros(4, "i4"), errors.DTypeError, "int32.*uint32"),
        (np.ma.zeros(4, "u4"), errors.DTypeError, "masked"),
        (np.frombuffer(bytes(16), "u4"), errors.ShapeError, "read-only"),
        (as_strided(np.zeros(4, "u4"), (4,), (2,)), errors.RaceError, "overlaps itself"),
    ],
)
def test_a_bad_out_is_refused_untouched(out, error, words):
    with pytest.raises(error, match=words):
        call(copier((4,)), numbers(4) + 1, out=out)
    assert not np.any(out)


def test_a_device_view_outside_its_buffer_is_refused():
    array = runtime.to_device(numbers(4))
    with pytest.raises(errors.BoundsError, match="`a`"):
        call(copier((4,)), Array(array.queue, 4, "u4", data=array.base_data, strides=(-4,)))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.ma.ones(2), "masked"),
        ([np.ma.ones(2)], "masked"),
        (np.array([None]), "objects"),
        ("text", "strings"),
        ([[1], [1, 2]], "ragged"),
    ],
)
def test_what_is_no_array_is_named(value, words):
    with pytest.raises(errors.Error, match=f"`image`.*{words}"):
        runtime.as_array(value, "image")


def test_lists_and_scalars_become_arrays():
    same(runtime.as_array([[1, 2]], "x"), np.array([[1, 2]]))
    same(runtime.as_array(np.float16(2), "x"), np.array(2, "f2"))


@pytest.mark.parametrize("length", [6, 50_000])
def test_a_host_array_among_device_arrays_is_copied_at_the_call(length):
    host, runner = numbers(length), elementwise("s2 = s0 + s1;", (length,), inputs=2)
    result = call(runner, host[::-1], runtime.to_device(host))
    host[...] = 0
    same(result.get(), np.full(length, length - 1, "u4"))


@pytest.mark.parametrize("shape", [(3, 9000), (700, 50)])
def test_transfers_pass_through_staging_in_chunks(shape, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK_BYTES", 16 << 10)
    runner = copier(shape, target=GPU, device=cl.Context([runtime.resolve_device()]))
    source = numbers(shape[0], 2 * shape[1]).astype(">u4")[::-1, ::2]
    out = np.zeros(shape[::-1], "u4").T
    same(call(runner, source, out=out), source)
    assert runner.lowered[0][0].strides == (-shape[1], 1)


def test_layouts_are_canonical_and_predicted():
    array = numbers(3, 1, 8)
    assert runtime.layout_of(Spec(array.shape, "u4"), GPU) == runtime.layout_of(array, GPU) == Layout.dense(array.shape)
    assert runtime.layout_of(array[:, 0][:, None], CPU) == Layout((8, 8, 1), 4, padded=False)
    assert runtime.layout_of(array[:, :, ::-2], CPU) == Layout((8, 0, -2), 4, padded=False)
    resident = runtime.to_device(array)
    assert runtime.layout_of(resident, GPU) == Layout.dense(array.shape)
    assert runtime.layout_of(resident[1:], GPU) == Layout((8, 8, 1), 32, padded=True)
    assert not runtime.layout_of(cl.array.to_device(resident.queue, numbers(5)), GPU).padded
    runner = copier((2, 1, 8), target=GPU)
    call(runner, resident[1:])
    assert runner.lowered == [runner.layouts([resident[1:]], None, GPU)]


def test_repeated_host_calls_follow_each_arrays_address_and_the_chosen_device():
    runner, raw = elementwise("s2 = s0; s1 = s0 + 1;", (6,), output_slots=(2, 1)), numbers(200, dtype="u1")
    for start in (0, 4, 1, 132, 2, 64):
        array = raw[start : start + 24].view("u4")[::-1]
        first, second = runner([array], None, {})
        same(first, array)
        same(second, array + 1)
    lowerings = len(runner.lowered)
    runtime.set_device(cl.Context([runtime.resolve_device()]))
    try:
        runner([array], None, {})
    finally:
        runtime.set_device(None)
    assert len(runner.lowered) == lowerings + 1


def test_an_op_without_inputs_gives_numpy_arrays():
    runner = elementwise("s0 = i;", (5,), inputs=0)
    for result in [call(runner), call(runner)]:
        assert isinstance(result, np.ndarray)
        same(result, numbers(5))
