"""The text notation: lines, statements, declarations, names, subscripts and arguments."""

import builtins

import numpy as np
import pytest
from language_kit import equal, floats, gives, ints, meaning, prove, ramp, refusal

import kgen

V, M = ramp(6), ramp(3, 4)


@pytest.mark.parametrize(
    "text",
    [
        "a: [N]\nb[i] = a[N-1-i]",
        "a: [N]; b[i] = a[N-1-i];",
        "\n\n  # backwards; really [\n  a : [ N ]  # a size\n\n\tb[i]=a[N-1-i]\n",
        "b[i] = a[N -\n  1 - (\n i)]\na: int32[N]",
        "a: [N]\r\nb[i] = \\\r\n a[N-1-i]\r\n",
        "\N{BOM}a:\N{NO-BREAK SPACE}[N]; b[i] = a[N \N{MINUS SIGN} 1 \N{EN DASH} 1\N{MULTIPLICATION SIGN}i]",
        "größe: [Δ]; b[ξ] = größe[Δ-1-ξ]",
    ],
)
def test_one_map_as_people_type_it(text):
    equal(meaning(text, V), V[::-1])


@pytest.mark.parametrize(
    ("subscript", "python"),
    [
        ("2i", lambda i: 2 * i),
        ("3(i+1)", lambda i: 3 * (i + 1)),
        ("40 // 2(i+1)", lambda i: 40 // (2 * (i + 1))),
        ("29 % 4(i+1)", lambda i: 29 % (4 * (i + 1))),
        ("3i // 2", lambda i: 3 * i // 2),
        ("0x1F - i", lambda i: 31 - i),
        ("(i - 4) // 3 + 2", lambda i: (i - 4) // 3 + 2),
        ("(i - 4) % 5", lambda i: (i - 4) % 5),
        ("-(i % -4)", lambda i: -(i % -4)),
        ("i // -2 + 9", lambda i: i // -2 + 9),
        ("abs(2i - 7)", lambda i: abs(2 * i - 7)),
        ("min(3i, 11, 20 - i) + max(i, 4)", lambda i: min(3 * i, 11, 20 - i) + max(i, 4)),
        ("clip(5i - 9, 1, 17)", lambda i: min(max(5 * i - 9, 1), 17)),
        ("i * i // 2", lambda i: i * i // 2),
        ("(i * 3000000000) % 37", lambda i: i * 3000000000 % 37),
    ],
)
def test_subscripts_mean_what_python_means(subscript, python):
    gives(ints([10 + python(i) for i in range(8)]), f"out[i] = a[{subscript}] for i < 8", ramp(40))


def test_a_number_in_front_multiplies_unless_it_is_part_of_the_number():
    equal(meaning("out[j] = a[2j]", V), V[::2])
    equal(meaning("out[e] = a[2e] * 1e-2", floats([3, 0, 5])), floats([3, 5]) * 1e-2)


def test_dots_are_the_same_batch_axes_everywhere():
    a, b = ramp(2, 3, 4), ramp(2, 3)
    scale = kgen.op("out[x, ...] = a[..., x] * b[...]")
    gives(np.moveaxis(a * b[..., None], -1, 0), scale, a, b)
    equal(meaning(scale, V, ints(2)), V * 2)
    refusal(kgen.ShapeError, scale, a, ramp(2))
    refusal(kgen.ShapeError, scale, a, ramp(2, 5))
    equal(meaning("out[x] += a[..., x]", a), a.sum((0, 1)))


def test_a_guard_skips_the_write_and_a_choice_does_not():
    gives(ints([-1, 11, -1, 13, -1, 15]), kgen.op("out[i] = a[i] if i % 2", fill=-1), V)
    equal(meaning(kgen.op("out[i] = a[i] if i % 2 else 0", fill=-1), V), ints([0, 11, 0, 13, 0, 15]))
    both = kgen.op("out[i] = a[i] if i < 2 else 0 for i < 6 if a[i] != 13", fill=-1)
    equal(meaning(both, V), ints([10, 11, 0, -1, 0, 0]))


def test_only_the_branch_taken_is_read():
    gives(ints([0, 0, 10, 11, 12, 13, 14, 15]), "out[i] = a[i - 2] if i >= 2 else 0 for i < 8", V)
    gives(ints([12, -1, 10]), "out[i] = a[at[i]] if 0 <= at[i] < 6 else -1", V, ints([2, 1 << 30, 0]))


@pytest.mark.parametrize(("sign", "numpy"), [("+=", np.sum), ("*=", np.prod), ("max=", np.max), ("min=", np.min)])
def test_reductions(sign, numpy):
    gives(numpy(M, axis=0), f"out[x] {sign} a[y, x]", M)
    equal(meaning(f"out[] {sign} a[y, x]", M), np.asarray(numpy(M)))


def test_rank_zero_tensors():
    gives(V - 3, "out[i] = a[i] - t[]", V, ints(3))


def test_declarations_give_types_and_extents():
    equal(meaning("out: float16; out[i] = a[i]", V), V.astype("float16"))
    equal(meaning("a: [N]; out: int8[N + 2]; out[i + 1] = a[i]", V), np.pad(V, 1).astype("int8"))
    assert "declared float32" in str(refusal(kgen.DTypeError, "a: float32; out[i] = a[i]", V))


def test_sizes_come_from_shapes_the_op_or_the_call():
    rows = kgen.op("a: [H * W]; out[y, x] = a[W*y + x] for y < H, x < W", W=2)
    equal(meaning(rows, V), V.reshape(3, 2))
    equal(meaning(rows, V, W=np.int64(3)), V.reshape(2, 3))
    refusal(kgen.ShapeError, rows, V, W=4)
    refusal(kgen.ShapeError, rows, V, W=2.0)


@pytest.mark.parametrize("name", ["in", "half", "local", "kernel", "float", "int32", "min", "lambda", "info", "format"])
def test_few_words_are_reserved(name):
    equal(meaning(f"out[i] = {name}[i]", V), V)
    equal(meaning(f"out[{name}] = a[{name}]", V), V)
    equal(meaning(f"out[i] = a[i] + {name}", V, **{name: 1}), V + 1)


def test_names_that_mean_something_to_opencl_or_sympy_run():
    gives(V[:4] + 7, "global[int] = half[int] + S + E + float for int < N", V, S=1, E=2, N=4, float=4)


@pytest.mark.parametrize("word", ["if", "else", "for", "and", "or", "not", "inf", "nan", "inout"])
def test_reserved_words(word):
    with pytest.raises(kgen.NotationError):
        kgen.op(f"out[i] = {word}[i]")


def test_a_new_value_of_a_scalar_builds_nothing():
    window = kgen.op("start: int32; out[i] = gain * a[start + i] for i < 2")
    equal(window(V, start=0, gain=1.0), floats([10, 11]))
    before = kgen.cache_info().builds
    equal(window(V, start=4, gain=0.5), floats([7, 7.5]))
    assert kgen.cache_info().builds == before
    for start in (-1, 5):
        with pytest.raises(kgen.BoundsError, match=f"start = {start}"):
            window(V, start=start, gain=1.0)


def test_inputs_go_in_order_of_use_or_by_name():
    difference = kgen.op("b: [N]; out[i] = a[i] - b[i]")
    for args, kwargs in [((V, 2 * V), {}), ((V,), {"b": 2 * V}), ((), {"b": 2 * V, "a": V})]:
        equal(meaning(difference, *args, **kwargs), -V)
    equal(meaning("out: [3]; out[at[i]] += a[i]", ints([2, 2]), ints([5, 6])), np.array([0, 0, 11]))


def test_positions_are_refused_where_declarations_have_another_order():
    op = kgen.op("b: [N]; a: [N]; out[i] = c[i] + a[i] - b[i]")
    assert "declare them in the order a, b" in str(refusal(kgen.NotationError, op, V, V, 2 * V))
    assert "no clear order" in str(refusal(kgen.NotationError, kgen.op(lambda x: op(x, x, x)), V))
    for args, kwargs in [((V,), {"a": V, "b": 3 * V}), ((V, V), {"b": 3 * V}), ((), {"b": 3 * V, "a": V, "c": V})]:
        equal(meaning(op, *args, **kwargs), -V)


@pytest.mark.parametrize(
    ("args", "kwargs", "words"),
    [
        ((), {"gain": 1}, "input `a` is missing"),
        ((V,), {}, "scalar `gain` is missing"),
        ((V, V), {"gain": 1}, "got 2 inputs"),
        ((V,), {"gain": 1, "a": V}, "`a` is given twice"),
        ((V,), {"gain": 1, "gian": 1}, "unknown keyword `gian`"),
        ((V,), {"gain": 1, "i": 1}, "declare `i: int32`"),
    ],
)
def test_wrong_arguments_are_named(args, kwargs, words):
    assert words in str(refusal(kgen.NotationError, "out[i] = gain * a[i]", *args, **kwargs))


def test_written_tensors_are_returned_in_order_without_temporaries():
    text = "_twice[i] = 2 * a[i]; z[i] = _twice[i] + 1; b[] max= z[i]; c[i] = z[i] - b[]"
    gives((2 * V + 1, ints(31), 2 * V - 30), text, V)


def test_the_text_is_never_evaluated(monkeypatch):
    prove("out[i] = a[i]", V)
    monkeypatch.setattr(builtins, "eval", None)
    equal(meaning("out[i] = a[2**2 - i] + exit", V, exit=1), V[4::-1] + 1)
