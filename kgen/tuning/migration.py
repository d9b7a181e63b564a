"""Reads tuning results of format 1, which hold a plan's label in place of its choices."""

from __future__ import annotations

from kgen.schedule import Choice, Choices

_COUNTS = {"vec", "group", "repeat", "team", "copy_bytes", "halo"}
_LISTS = {"lanes", "tile", "turn", "across", "order"}
_TAILS = {"step_back": "step back", "partial": "partial", "peel": "peel"}


def choices_in_label(label: str) -> Choices:
    """The choices that a label of format 1 stands for. Raises `ValueError` if the text is no such label."""
    kind, *words = label.replace("step back", "step_back").split()
    choices: dict[str, Choice] = {"kind": kind}
    for word in words:
        name, _, numbers = word.partition("=")
        if name in _COUNTS:
            choices[name] = int(numbers)
        elif name in _LISTS:
            choices[name] = [int(number) for number in numbers.split("x")]
        elif word in _TAILS:
            choices["tail"] = _TAILS[word]
        else:
            choices[word] = True
    return choices
