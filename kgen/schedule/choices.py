"""A plan's choices: the data that tells it from the other plans for its kernel, in a form that JSON keeps.

A choice that has its default is left out, so stored choices outlive the arrival of new ones. They come from a file
that anything may have written, so a planner reads them through this module, and uses them only to narrow its search
for a legal plan that has the very same.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kgen.arith import Var

Choice = str | bool | int | list[int]
Choices = Mapping[str, Choice]


def label_of(choices: Choices) -> str:
    """The choices in one line, for people to read."""
    words = []
    for name, choice in choices.items():
        if isinstance(choice, str):
            words.append(choice)
        elif isinstance(choice, bool):
            words.append(name)
        elif isinstance(choice, list):
            words.append(f"{name}={'x'.join(map(str, choice))}")
        else:
            words.append(f"{name}={choice}")
    return " ".join(words)


def count_in(choices: Choices, name: str) -> int:
    """A count among the choices, or else 1."""
    count = choices.get(name)
    return count if type(count) is int else 1


def order_in(choices: Choices, axes: Sequence[Var]) -> tuple[int, ...]:
    """The order of tiles that the choices give, or else the output's."""
    order, places = _numbers_in(choices, "order"), tuple(range(len(axes)))
    return order if tuple(sorted(order)) == places else places


def box_in(choices: Choices, name: str, axes: Sequence[Var]) -> dict[Var, int] | None:
    """The lanes or the tile that the choices give, if they fit the axes."""
    sizes = _numbers_in(choices, name)
    fits = len(sizes) == len(axes) and all(0 < size <= axis.hint for axis, size in zip(axes, sizes))
    return dict(zip(axes, sizes)) if fits else None


def _numbers_in(choices: Choices, name: str) -> tuple[int, ...]:
    numbers = choices.get(name)
    return tuple(numbers) if isinstance(numbers, list) and all(type(n) is int for n in numbers) else ()
