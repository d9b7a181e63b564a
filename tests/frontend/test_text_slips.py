"""A slip of one character is marked or named, and a suggested map works."""

import random
import re

import numpy as np
import pytest
from language_kit import equal, marked, meaning, prove, ramp, refusal

import kgen

MAPS = [
    ("out[x, y] = in[y, x]", [(3, 5)], {}),
    ("in: [H, W]; out[x, y] = in[H-1-y, x]", [(3, 5)], {}),
    ("out[2y, 2x] = in[y, x]", [(3, 5)], {}),
    ("out[y, x] max= in[2y + dy, 2x + dx] for dy < 2, dx < 2", [(4, 6)], {}),
    ("a: [N]\nout[i] = a[clip(i - 1, 0, N - 1)] for i < N + 2", [(5,)], {}),
    ("out[..., col, row] = float32(image[..., row, col]) * gain", [(2, 3, 5)], {"gain": 2.0}),
    ("out[i, j] += left[i, k] * right[k, j]", [(3, 4), (4, 5)], {}),
    ("_sum[y] += in[y, x]; out[y, x] = in[y, x] / _sum[y]", [(3, 5)], {}),
    ("out[y, S*x] = in[y, x] if x <= y else 0 for x < 5", [(3, 5)], {"S": 2}),
    ("cache: inout int32[T, D]; cache[0, d] = sqrt(new[d])", [(3, 5), (5,)], {}),
]
KEYS = "abdehijknorstuwxyzHNSWXY0129 ,.:;=+-*/<()[]"


def slipped(text, rng):
    """The text with one character dropped, added, changed or swapped with the next, and the place of that."""
    at = rng.choice([place for place, character in enumerate(text) if not character.isspace()])
    here, after, key = text[at], text[at + 1 : at + 2], rng.choice(KEYS)
    pair = rng.choice([after, key + here + after, key + after, here.swapcase() + after, after + here])
    return text[:at] + pair + text[at + 2 :], at


def token_at(text, at):
    return next((m[0] for m in re.finditer(r"[^\W\d]\w*|\.{3}|\S", text) if m.end() > at), "")


def followed(text, error):
    """The text with the line that an error suggests in place of the one that is most like it."""
    suggestion = re.search(r"Did you mean `(.*)`\?", error.advice)
    if suggestion is None:
        return None
    lines = text.split("\n")
    changed = max(lines, key=lambda line: len(set(line) & set(suggestion[1])) / len(set(line) | set(suggestion[1])))
    return text.replace(changed, suggestion[1])


def points_at(error, text, typed, at):
    """Whether the carets touch the slip, or the message quotes what was typed or meant there, or mends it."""
    if error.span and not typed[error.span.end : at].strip() and not typed[at + 2 : error.span.start].strip():
        return True
    quoted = re.findall(r"`([^`]*)`", f"{error.headline} {error.advice}")
    near = {token_at(version, place) for version in (text, typed) for place in (at, at + 1)}
    return bool(near & set(quoted)) or "".join((followed(typed, error) or "").split()) == "".join(text.split())


def slips(text, shapes, keywords, seed, count):
    """Each slip that is refused: the text, the place, the error, and whether any suggested map works."""
    rng, inputs = random.Random(seed), [ramp(*shape) for shape in shapes]
    for typed, at in (slipped(text, rng) for _ in range(count)):
        try:
            prove(typed, *inputs, **keywords)
        except kgen.Error as error:
            try:
                yield typed, at, error, bool(prove(followed(typed, error) or text, *inputs, **keywords))
            except kgen.Error:
                yield typed, at, error, False


@pytest.mark.parametrize(("text", "shapes", "keywords"), MAPS)
def test_a_slip_is_marked_or_named_and_the_suggestion_works(text, shapes, keywords):
    refused = list(slips(text, shapes, keywords, seed=0, count=30))
    assert len(refused) >= 10
    for typed, at, error, works in refused:
        assert points_at(error, text, typed, at) and works, f"{typed}\n{error}"


@pytest.mark.parametrize(
    ("typed", "slip", "meant"),
    [
        ("in: [H, W]; out[x, y] = in[h-1-y, x]", "h", "H"),
        ("out[x, y] = in[y, z]", "z", "x"),
        ("out[x, y] = in[Y, x]", "Y", "y"),
        ("out[x, y] = in[yx]", "yx", "y, x"),
        ("out[y, x] = in[y, x2]", "x2", "2x"),
        ("out[row, col] = in[row, cl]", "cl", "col"),
        ("out[y, x] = in[y, x] fro x < 2", "fro", "for"),
        ("in: [H, W]; out[y, x] = im[y, x]", "im", "in"),
    ],
)
def test_a_plain_slip_is_the_subject_of_the_error(typed, slip, meant):
    error = refusal(kgen.Error, typed, ramp(3, 5))
    assert error.headline == f"`{slip}` looks like a slip for `{meant}`" and marked(error) == slip
    assert followed(typed, error) == typed.replace(slip, meant)
    prove(followed(typed, error), ramp(3, 5))


@pytest.mark.parametrize(
    "text",
    [
        "out[y] = in[y, x]",
        "out[y + x] = in[y, x]",
        "out[y, x, c] = in[y, x]",
        "out[y, x] = in[y, x] + s",
        "out[y, x] = asin(in[y, x])",
        "out[y, x] = in[y, x] + b[y, x]",
        "in: [H, W]; out[S*y, x] = in[y, x]",
        "out[y, x] = in[y, (x + 1 % 5] for x < 4",
    ],
)
def test_a_mistake_that_is_no_plain_slip_gets_no_guess(text):
    assert "Did you mean" not in str(refusal(kgen.Error, text, ramp(3, 5)))


@pytest.mark.parametrize(
    ("text", "shape", "axes"),
    [
        ("out[y, x] = in[H-1-y, x]", (3, 5), 0),
        ("out[y, W-1-x] = in[y, x]", (3, 5), 1),
        ("out[..., y, x] = in[..., H-1-y, W-1-x]", (2, 3, 5), (1, 2)),
        ("out[n, y, x] = in[n, H-1-y, x]", (2, 3, 5), 1),
    ],
)
def test_the_declaration_that_is_advised_fits_the_input(text, shape, axes):
    error = refusal(kgen.ShapeError, text, ramp(*shape))
    declaration = re.search(r"start the map with `(.*?)`", error.advice)[1]
    equal(meaning(f"{declaration}; {text}", ramp(*shape)), np.flip(ramp(*shape), axes))


def test_a_step_is_asked_for_by_keyword():
    error = refusal(kgen.ShapeError, "out[S*x] = in[x]", ramp(3))
    assert marked(error) == "S" and error.advice == "Pass it by keyword, as in `S=...`."


@pytest.mark.parametrize(
    ("text", "ranges"),
    [
        ("out[y, x] max= in[2y + dy, 2x + dx]", "dy < ..., dx < ..."),
        ("out[y, x, c] = in[y, x + c]", "c < ..."),
        ("out[y, x, a, b] = in[y, x]", "a < ..., b < ..."),
    ],
)
def test_the_ranges_that_are_advised_are_enough(text, ranges):
    assert f"`for {ranges}`" in refusal(kgen.ShapeError, text, ramp(4, 6)).advice
    prove(f"{text} for {ranges.replace('...', '2')}", ramp(4, 6))
