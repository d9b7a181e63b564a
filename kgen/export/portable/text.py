"""The body of a portable kernel while it is written, and the spelling of its values, types and addresses."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgen import arith
from kgen.arith import Term, Var
from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import Expression, ctype, literal_text
from kgen.codegen.c.statements import Scope, Statement
from kgen.dtypes import FLOAT32, FLOAT64, DType
from kgen.export.portable.versions import hole, visible_length
from kgen.export.strided_storage import StridedStorage
from kgen.lowering.nodes import Buffer, Literal

# An expression longer than this gets a name.
_LONGEST_INLINE = 64
# The parts of a template from `codegen.numerics`. `<~>` is the ending that a macro has for scalars.
_C_TYPE = r"u?(?:char|short|int|long)|float|double"
_PART = re.compile(
    rf"(?P<cast>convert_|as_)<(?P<to>{_C_TYPE})>\(|<(?P<type>{_C_TYPE})>|(?<=\()(?P<scalar>{_C_TYPE})(?=\))"
    r"|\b(?P<source>[a-z]+)_to_(?P<result>[a-z]+)<#>\("
    r"|\b(?P<routine>[a-z\d]+)_(?P<of>float|double)<#>\((?=\{\d\}(?P<second>,)?)|(?P<helper>\w+)<#>|<(?P<macro>\w+|~)>"
    r"|\{(?P<operand>\d)\}"
)
_CALL = re.compile(r"[\w<>#~]+\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_INFIX = re.compile(r"\{0\} [-+*/] \{1\}|<mask>\(\{0\} [<>=!]+ \{1\}\)")


class Value(NamedTuple):
    """An expression in C. It is a vector, or else the same for all lanes."""

    text: str
    dtype: DType
    is_vector: bool = False
    #: Any operator may take it without parentheses.
    is_primary: bool = True
    #: It costs nothing to write again.
    is_cheap: bool = False
    #: For a constant, its number without the cast.
    number: str = ""

    @property
    def operand(self) -> str:
        return self.text if self.is_primary else f"({self.text})"


@dataclass(frozen=True)
class KernelNames:
    """How a kernel spells what its arguments give it."""

    variables: Mapping[Var, str]
    #: Each tensor's name, by slot.
    tensors: Sequence[str]
    #: Each scalar argument, by the number of its parameter.
    scalars: Mapping[int, Value]
    #: What stands for a zero among the elements.
    zero: str


def type_of(dtype: DType, is_vector: bool = False) -> str:
    return f"VEC({hole(ctype(dtype))})" if is_vector else hole(ctype(dtype))


def broadcast(value: Value, to_vector: bool = True) -> Value:
    if value.is_vector or not to_vector:
        return value
    text = f"({type_of(value.dtype, True)})({value.number or value.text})"
    return Value(text, value.dtype, is_vector=True, is_cheap=value.is_cheap)


def _number(node: Literal) -> str:
    """As far as can be, it reads the same in every type."""
    if node.dtype not in (FLOAT32, FLOAT64):
        is_small = node.dtype.kind in "biu" and abs(int(node.value)) < 1 << 31
        return str(int(node.value)) if is_small else f"{node.bits:#x}" if node.dtype.kind != "i" else literal_text(node)
    value = float(node.value)
    if value.is_integer() and abs(value) < 1 << 24 and (value or not node.bits):
        return str(int(value))
    with np.errstate(over="ignore"):
        single = np.float32(value)
    text = literal_text(Literal(FLOAT32, int(single.view("uint32"))) if float(single) == value else node)
    return text[1:-1] if text.startswith("(") else text


class Text(Code):
    """The `Code` of a portable kernel. Its types and constants are holes, which `versions` fills."""

    def __init__(self, names: KernelNames, storage: StridedStorage) -> None:
        super().__init__(1, {})
        self.names, self.storage = names, storage
        #: All the index arithmetic, but for the products with strides.
        self.terms: dict[Term, None] = {}
        self._strides = frozenset(storage.dense_strides)
        for var, name in names.variables.items():
            self.spell(var, self.unique(name))

    def spell(self, var: Var, operand: str) -> None:
        self._spelling[var.name] = Expression(operand, is_word=True), 1

    def alias(self, var: Var, operand: str) -> Var:
        """Another variable with the range of `var`, which is spelled as an operand in C."""
        twin = self.storage.twin(var)
        self.spell(twin, operand)
        return twin

    def temporary(self, prefix: str = "v") -> str:
        """The first name that is free, so that the versions of a kernel agree on as many as they can."""
        return self.unique(next(name for n in itertools.count() if (name := f"{prefix}{n}") not in self._names))

    def allow_for(self, term: Term) -> None:
        if arith.variables(term).isdisjoint(self._strides):
            self.terms[arith.lift(term)] = None

    def _atom(self, atom: Term) -> str:
        """Nothing bounds a dividend well enough to be raised above 0."""
        if arith.denominator(atom) and arith.bounds(atom.args[0])[0] < 0:
            name = "floor_div" if isinstance(atom, arith.FloorDiv) else "floor_mod"
            return f"{name}({self.index(atom.args[0])}, {self.index(atom.args[1])})"
        return super()._atom(atom)

    def offset(self, buffer: Buffer, address: Term) -> str:
        """An address, or a difference of two, as a sum of subscripts times strides."""
        parts = []
        for subscript, stride in zip(
            self.storage.subscripts(buffer, address), self.storage.arrays[buffer.slot].strides
        ):
            if subscript != 0:
                found, name = self.expression(subscript), self.names.variables[stride]
                factor = found.parenthesized().text if found.has_sum else found.text
                parts.append({"1": name, "(-1)": f"-{name}"}.get(factor, f"{factor} * {name}"))
        return " + ".join(parts) or "0"

    def element(self, buffer: Buffer, address: Term) -> str:
        return f"{self.names.tensors[buffer.slot]}_data[{self.offset(buffer, address)}]"

    def constant(self, node: Literal) -> Value:
        number = hole(_number(node) if node.bits else self.names.zero)
        return Value(f"({type_of(node.dtype)}){number}", node.dtype, is_cheap=True, number=number)

    def named_value(self, value: Value, prefix: str = "v", again: bool = False) -> Value:
        """The value under a name, unless it is cheap and need not be named `again`."""
        if value.is_cheap and not again:
            return value
        self.declare(type_of(value.dtype, value.is_vector), name := self.temporary(prefix), value.text)
        return Value(name, value.dtype, value.is_vector, is_cheap=True)

    def mutable(self, prefix: str, start: Value) -> Value:
        name = self.temporary(prefix)
        self.line(f"{type_of(start.dtype, start.is_vector)} {name} = {start.number or start.text};")
        return Value(name, start.dtype, start.is_vector, is_cheap=True)

    def applied(self, template: str, dtype: DType, args: Sequence[Value]) -> Value:
        """An operation from `codegen.numerics`. C promotes the scalars of some types, so it may need a name."""
        is_vector = any(arg.is_vector for arg in args)
        args = [self.named_value(arg) if template.count(f"{{{n}}}") > 1 else arg for n, arg in enumerate(args)]
        if _INFIX.fullmatch(template) and args[0].dtype in (FLOAT32, FLOAT64) and not all(arg.number for arg in args):
            args = [arg._replace(text=arg.number) if arg.number else arg for arg in args]  # C converts these itself.
        else:
            args = [broadcast(arg, is_vector) for arg in args]

        def spelled(part: re.Match[str]) -> str:
            if part["operand"]:
                before, after = template[: part.start()], template[part.end() :]
                is_alone = before.endswith(("(", ", ")) and after.startswith((")", ","))
                return args[int(part["operand"])].text if is_alone else args[int(part["operand"])].operand
            return _spelled(part, is_vector)

        is_call = bool(_CALL.fullmatch(template))
        value = Value(_PART.sub(spelled, template), dtype, is_vector, is_primary=is_call)
        has_own_type = dtype in (FLOAT32, FLOAT64) or (is_call and not template.startswith(("<mask>", "<CHOOSE>")))
        return value if has_own_type else self.named_value(value)

    def shortened(self, value: Value) -> Value:
        return self.named_value(value) if visible_length(value.text) > _LONGEST_INLINE else value

    def chosen(self, condition: Term, then: Callable[[], Value], otherwise: Callable[[], Value], name: str) -> Value:
        """One of two values, by a condition that all lanes share. Only that one is computed."""
        test, result = self.condition(condition), self.temporary(name)
        bodies: list[list[Statement]] = []
        values = []
        for arm in (then, otherwise):
            with self.scope():
                values.append(arm())
                bodies.append(self._body)
            self._body.pop()
        dtype, is_vector = values[0].dtype, any(value.is_vector for value in values)
        a, b = (broadcast(value, is_vector) for value in values)
        if not any(bodies) and visible_length(test + a.text + b.text) <= 2 * _LONGEST_INLINE:
            self._names.remove(result)
            return Value(f"{test} ? {a.operand} : {b.operand}", dtype, is_vector, is_primary=False)
        self.line(f"{type_of(dtype, is_vector)} {result};")
        for head, body, value in zip((f"if ({test})", ""), bodies, (a, b)):
            with self._inside(Scope(head, is_else=not head, body=body)):
                self.line(f"{result} = {value.text};")
        return Value(result, dtype, is_vector, is_cheap=True)

    def loops(self, heads: Sequence[str]) -> AbstractContextManager[None]:
        """Loops that share one body."""
        for head in heads[:-1]:
            self.line(head)
        return self.scope(heads[-1]) if heads else nullcontext()

    def loop_head(self, axis: Var, in_vectors: bool = False) -> str:
        """The head of a loop over an axis, which it names."""
        self.spell(axis, name := self.index_name(axis.name))
        advance = f"{name} += VEC_SIZE" if in_vectors else f"++{name}"
        return f"for (index_t {name} = 0; {name} < {self.index(axis.length)}; {advance})"

    @contextmanager
    def plain_loops(self, axes: Sequence[Var], in_vectors: Var | None = None, prefix: str = "") -> Iterator[None]:
        with self.loops([prefix + self.loop_head(axis, axis == in_vectors) for axis in axes]):
            yield
        self._names.difference_update(map(self.index, axes))


def _spelled(part: re.Match[str], is_vector: bool) -> str:
    """A part of a template, in the macros of the support file."""
    if part["cast"]:
        name = {"convert_": "CONVERT", "as_": "AS"}[part["cast"]]
        return f"{name}{'' if is_vector else '_SCALAR'}({hole(part['to'])}, "
    if part["type"]:
        return f"VEC({hole(part['type'])})" if is_vector else hole(part["type"])
    if part["scalar"]:
        return hole(part["scalar"])
    if part["source"]:
        return f"CAST{'' if is_vector else '_SCALAR'}({hole(part['result'])}, {hole(part['source'])}, "
    if part["routine"]:
        macro = f"{'BINARY_' if part['second'] else ''}ROUTINE{'' if is_vector else '_SCALAR'}"
        return f"{macro}({part['routine']}, {hole(part['of'])}, "
    if part["helper"]:
        return f"VEC({part['helper']})" if is_vector else part["helper"]
    own = {"mask": "MASK", "~": ""} if is_vector else {"mask": "-", "~": "_SCALAR"}
    return own.get(part["macro"], part["macro"])
