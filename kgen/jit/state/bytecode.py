"""Finds in a function's bytecode the variables that it loads, and what it does with each.

Only straight runs of instructions are analysed. Whatever is not recognised counts as a read of the whole value.
"""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any, Literal, NamedTuple

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_VARIABLE_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_CALLS = ("PRECALL", "CALL")
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))


class Step(NamedTuple):
    """`.key`, or `[key]` with a constant key."""

    is_attribute: bool
    key: Any


class Path(NamedTuple):
    """A variable with attributes and constant subscripts, such as `config.layers[0].gain`."""

    is_global: bool
    name: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Use:
    """One load of a path."""

    path: Path
    #: "store" assigns to an item or an attribute of the value. "accumulate" is the load in `count += 1`.
    action: Literal["read", "store", "accumulate"] = "read"
    #: The function to which the value is passed, and its position if the call has no keywords.
    callee: Path | None = None
    position: int | None = None
    argument_count: int = 0
    #: The load is part of a `raise` statement.
    is_raising: bool = False
    #: The value is called on `self` or `cls` alone.
    is_on_instance: bool = False
    #: For an operand of arithmetic, the `_sources` of the result.
    partners: frozenset[str] = frozenset()
    #: For a store such as `value.name += v`, which may update an array in place, the name. `...` stands for any item.
    augmented: Any = None


class Summary(NamedTuple):
    """What a function and the functions defined inside it load and import."""

    uses: tuple[Use, ...]
    imports: tuple[str, ...]
    #: The names of all attributes and globals that they mention.
    names: frozenset[str]
    #: Each assignment to one of the function's own local variables, with the `_sources` of the value.
    assignments: tuple[tuple[str, frozenset[str]], ...]


class _Instruction(NamedTuple):
    name: str
    argument: Any
    text: str
    #: The height of the stack after it. Only heights within one run compare.
    height: int


@functools.lru_cache(maxsize=1024)
def summary(code: CodeType) -> Summary:
    runs = list(_runs(code))
    uses = [use for run in runs for use in _uses(run)]
    imports = [instruction.argument for run in runs for instruction in run if instruction.name == "IMPORT_NAME"]
    names = set(code.co_names)
    assignments = [
        (instruction.argument, _sources(run, place - 1))
        for run in runs
        for place, instruction in enumerate(run)
        if instruction.name == "STORE_FAST"
    ]
    if "__class__" in code.co_freevars and code.co_argcount:  # super() takes the first argument without a load.
        uses.append(Use(Path(False, code.co_varnames[0], ())))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            nested = summary(inner)
            imports += nested.imports
            names |= nested.names
            uses += (_seen_from_outside(use, inner) for use in nested.uses if _is_outside(use.path, inner))
    return Summary(tuple(dict.fromkeys(uses)), tuple(imports), frozenset(names), tuple(assignments))


def traced_locals(code: CodeType, tensors: Collection[str]) -> frozenset[str]:
    """The local variables that only ever hold traced operands, given the parameters that start as tensors."""
    assignments = summary(code).assignments
    parameters = inspect.getargs(code)
    others = {*parameters.args, parameters.varargs, parameters.varkw}.difference(tensors)
    traced = {*tensors, *(name for name, _ in assignments if name not in others)}
    while doubtful := {name for name, sources in assignments if name in traced and traced.isdisjoint(sources)}:
        traced -= doubtful
    return frozenset(traced)


def _is_outside(path: Path, code: CodeType) -> bool:
    return path.is_global or path.name in code.co_freevars


def _seen_from_outside(use: Use, code: CodeType) -> Use:
    if use.callee is None or _is_outside(use.callee, code):
        return replace(use, partners=frozenset())
    return Use(use.path)


def _runs(code: CodeType) -> Iterator[list[_Instruction]]:
    """The basic blocks, with each instruction that handles two variables split in two."""
    run: list[_Instruction] = []
    height = 0
    for instruction in dis.get_instructions(code):
        if instruction.is_jump_target:
            yield run
            run = []
        name, argument = instruction.opname, instruction.argval
        height += dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        if name.count("_FAST") == 2:
            first, second = (f"{verb}_FAST" for verb in name.split("_") if verb in ("LOAD", "STORE"))
            run.append(_Instruction(first, argument[0], "", height - 1 if second == "LOAD_FAST" else height + 1))
            name, argument = second, argument[1]
        if name not in ("EXTENDED_ARG", "NOP"):
            run.append(_Instruction(name, argument, instruction.argrepr, height))
        if instruction.opcode in _JUMPS or name.startswith(("RETURN", "RAISE")):
            yield run
            run = []
    yield run


def _uses(run: Sequence[_Instruction]) -> Iterator[Use]:
    is_raising = bool(run) and run[-1].name == "RAISE_VARARGS"
    callees: dict[int, Path] = {}
    for start, instruction in enumerate(run):
        if not instruction.name.startswith((*_GLOBAL_LOADS, *_VARIABLE_LOADS)):
            continue
        path, end = _path(run, start)
        consumer = _consumer(run, end)
        if consumer is None:
            yield Use(path)
            continue
        if run[consumer].name not in _CALLS:
            partners = _sources(run, consumer) if _is_arithmetic(run[consumer]) else frozenset()
            action = _action(run, path, end, consumer)
            is_augmented = action == "store" and run[consumer - 1].name == "SWAP"
            augmented = (run[consumer].argument or ...) if is_augmented else None
            yield Use(path, action, is_raising=is_raising, partners=partners, augmented=augmented)
            continue
        count = run[consumer].argument
        position = count - 1 - (run[consumer - 1].height - run[end].height)
        if position < 0:
            callees[consumer] = path
            is_on_instance = count == 1 and run[consumer - 1].argument in ("self", "cls")
            yield Use(path, is_raising=is_raising, is_on_instance=is_on_instance)
        else:
            has_keywords = run[consumer - 1].name == "KW_NAMES"
            yield Use(path, "read", callees.get(consumer), None if has_keywords else position, count, is_raising)


def _path(run: Sequence[_Instruction], start: int) -> tuple[Path, int]:
    """The path whose variable is loaded at `start`, and the place of its last instruction."""
    steps, end = [], start
    while following := run[end + 1 : end + 3]:
        first, last = following[0], following[-1]
        if first.name in ("LOAD_ATTR", "LOAD_METHOD"):
            steps.append(Step(True, first.argument))
            end += 1
        elif (
            first.name in ("LOAD_CONST", "LOAD_SMALL_INT")
            and _is_subscript(last)
            and type(first.argument) in (int, str)
        ):
            steps.append(Step(False, first.argument))
            end += 2
        else:
            break
    return Path(run[start].name in _GLOBAL_LOADS, run[start].argument, tuple(steps)), end


def _is_subscript(instruction: _Instruction) -> bool:
    return instruction.name == "BINARY_SUBSCR" or (instruction.name, instruction.text) == ("BINARY_OP", "[]")


def _is_arithmetic(instruction: _Instruction) -> bool:
    return instruction.name in ("BINARY_OP", "COMPARE_OP") and not _is_subscript(instruction)


def _sources(run: Sequence[_Instruction], end: int) -> frozenset[str]:
    """Local variables such that, if any holds a traced operand, the instruction at `end` leaves one too."""
    found, ends = set(), [end]
    while ends:
        if (end := ends.pop()) < 0:
            continue
        instruction = run[end]
        if instruction.name in ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK"):
            found.add(instruction.argument)
        elif _is_arithmetic(instruction) or _is_subscript(instruction):
            ends.append(next((place for place in reversed(range(end)) if run[place].height <= instruction.height), -1))
            if _is_arithmetic(instruction):
                ends.append(end - 1)
    return frozenset(found)


def _consumer(run: Sequence[_Instruction], end: int) -> int | None:
    """The place of the instruction that takes the value left by the one at `end` off the stack."""
    for place in range(end + 1, len(run)):
        if run[place].height <= run[end].height and run[place].name != "KW_NAMES":
            return place
    return None


def _action(run: Sequence[_Instruction], path: Path, end: int, consumer: int) -> Literal["read", "store", "accumulate"]:
    before, instruction = run[consumer - 1], run[consumer]
    above = before.height - run[end].height
    if instruction.name in ("STORE_ATTR", "STORE_SUBSCR"):
        # An augmented assignment swaps its result under the container.
        expected = (instruction.name == "STORE_SUBSCR") + (before.name == "SWAP")
        return "store" if above == expected else "read"
    if instruction.name == "BINARY_OP" and instruction.text.endswith("=") and above == 1 and not path.steps:
        stores = (after for after in run[consumer + 1 : consumer + 2] if after.name in ("STORE_GLOBAL", "STORE_DEREF"))
        if any(store.argument == path.name for store in stores):
            return "accumulate"
    return "read"
