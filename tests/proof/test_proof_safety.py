"""The proofs accept exactly the safe quasi-affine maps, and their counterexamples are real."""

import collections
import itertools
import random

from language_kit import marked, prove, ramp, refusal

import kgen

POINTS = [{"i": i, "j": j} for i, j in itertools.product(range(4), range(3))]


def random_subscript(rng):
    linear = f"({rng.randint(-3, 4)}*i + {rng.randint(-3, 4)}*j + {rng.randint(0, 9)})"
    form = rng.choice(["{}", "{} // 2", "{} % 13", "abs({})", "min({}, 11)", "{} % 4 * 3 + j", "max({}, i)"])
    return form.format(linear)


def random_case(seed):
    """A subscript and a guard, which are also Python, with the position at each point that passes."""
    rng = random.Random(seed)
    subscript, guard = random_subscript(rng), rng.choice(["0 < 1", "i != j", "(i + j) % 2 == 0", "i < 2 or j == 1"])
    return subscript, guard, [(point, eval(subscript, {}, point)) for point in POINTS if eval(guard, {}, point)]


def test_bounds_agree_with_enumeration():
    verdicts = collections.Counter()
    for seed in range(150):
        subscript, guard, reached = random_case(seed)
        text = f"b[i, j] = a[{subscript}] for i < 4, j < 3 if {guard}"
        strays = [(point, position) for point, position in reached if not 0 <= position < 12]
        verdicts[bool(strays)] += 1
        if strays:
            example = refusal(kgen.BoundsError, text, ramp(12)).example
            assert (*example.indices, *example.position) in strays, text
        else:
            prove(text, ramp(12))
    assert min(verdicts[True], verdicts[False]) > 30


def test_races_agree_with_enumeration():
    verdicts = collections.Counter()
    for seed in range(150):
        subscript, guard, reached = random_case(seed)
        text = f"b[({subscript}) + 20] = a[i, j] if {guard}"
        repeats = len({position for _, position in reached}) < len(reached)
        verdicts[repeats] += 1
        if repeats:
            example = refusal(kgen.RaceError, text, ramp(4, 3)).example
            first, second = example.indices
            assert first != second, text
            assert all((point, example.position[0] - 20) in reached for point in example.indices), text
        else:
            prove(text, ramp(4, 3))
    assert min(verdicts[True], verdicts[False]) > 15


def test_a_bounds_error_marks_the_subscript_and_gives_the_values():
    error = refusal(kgen.BoundsError, "b[y, x] = a[y, 2x + 1] for x < 3", ramp(2, 5))
    assert marked(error) == "2x + 1"
    assert "At x = 2 this is 5, and axis 1 has 5 elements" in str(error)
    assert "`b` is written outside its shape (2,)" in str(refusal(kgen.BoundsError, "b: [2]; b[i + 1] = a[i]", ramp(2)))


def test_a_race_names_both_writes():
    assert "at i = 0, and again at i = 3" in str(refusal(kgen.RaceError, "b[i % 3] = a[i]", ramp(4)))
    message = str(refusal(kgen.RaceError, "b[2i] = a[i]; b[3i + 1] = a[i]", ramp(3)))
    assert "`b[4]`" in message and "at i = 2" in message and "at i = 1" in message


def test_negative_positions_do_not_wrap():
    assert "does not count from the end" in str(refusal(kgen.BoundsError, "b[] = a[-1]", ramp(3)))


def test_a_condition_on_data_may_be_true():
    refusal(kgen.BoundsError, "b[i] = a[i + 1] if a[i] > 99 else 0 for i < 3", ramp(3))
    refusal(kgen.RaceError, "b[i] = 1 if a[i] > 0; b[i] = 2 if a[i] < 0", ramp(3))
    prove("b[i] = a[i + 1] if i < 2 and a[i] > 99 else 0 for i < 3", ramp(3))


def test_products_of_indices_are_bounded_loosely():
    prove("b[i, j] = a[i * j] for i < 3, j < 4", ramp(7))
    assert "cannot prove" in str(refusal(kgen.BoundsError, "b[i] = a[i * (3 - i)] for i < 4", ramp(3)))


def test_a_proof_does_not_visit_the_elements():
    huge = kgen.Spec((1 << 25, 1 << 25), "uint8")
    prove("b[2y + x % 2, x // 2] = a[y, x]", huge)
    error = refusal(kgen.BoundsError, "a: [H, W]; b[y, x] = a[y, x + y // (H - 1)] for y < H, x < W", huge)
    assert error.example.position == ((1 << 25) - 1, 1 << 25)


def test_a_race_that_depends_on_a_scalar_is_found_at_the_call():
    op = kgen.op("at: int32; b: [6]; b[i] = a[i] for i < 2; b[at + i] = a[i] for i < 2")
    prove(op, ramp(2), at=2)
    refusal(kgen.RaceError, op, ramp(2), at=1)
