"""The body of a kernel while it is written: statements, scopes, names, and index arithmetic in C."""

from __future__ import annotations

import itertools
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.codegen.c.size_arguments import SizeArguments
from kgen.codegen.c.spelling import Expression, ctype, identifier
from kgen.codegen.c.statements import Declaration, Line, Scope, Statement, printed
from kgen.dtypes import DType
from kgen.targets.quirks import PORTABLE, Quirk

# Short names, and a few of kgen's own, are kept as they are. No word of OpenCL C has this form, but for two.
_SAFE_NAME = re.compile(r"(?!do$|if$)([a-z]{1,2}[0-9]*|row|col|thread|next|part|band|place)(_[a-z]{0,2}[0-9]*)*")
# Index arithmetic stays in 32 bits with room to add a multiple of a divisor, which makes a dividend non-negative.
_LARGEST_NARROW = 1 << 30


class Code:
    """A kernel's body while it is written, with the names and the values that are in scope."""

    def __init__(self, vec_size: int, data_types: Mapping[DType, str], quirks: frozenset[Quirk] = PORTABLE) -> None:
        self.vec_size, self.quirks = vec_size, quirks
        #: The width that is spelled with macros such as VEC.
        self.macro_width = vec_size
        #: The macro that names each of the tensors' types.
        self.data_types = data_types
        #: What is already computed in the enclosing scopes.
        self.known: ChainMap[Any, Any] = ChainMap()
        #: The helper functions in use, each as the name of its macro in `helpers.cl.j2` and the macro's arguments.
        self.helpers: dict[tuple[Any, ...], None] = {}
        #: The macros in use, of those that `macros.cl.j2` defines on demand.
        self.macros: set[str] = set()
        #: The values that vectors have been made from.
        self.used: set[str] = set()
        #: Values whose declarations are left out unless they are `used`.
        self.superseded: set[str] = set()
        #: The statements of the innermost scope.
        self._body: list[Statement] = []
        self._names: set[str] = set()
        self._spelling: dict[str, tuple[Expression, int]] = {}
        self._numbers = itertools.count()
        self._largest = 0
        #: Terms in sizes that bound the index arithmetic too.
        self._reaches: set[Term] = set()
        #: Names that stay taken in every scope.
        self._lasting: set[str] = set()
        #: If there are none, what is made of sizes alone is computed in the kernel.
        self.sizes: SizeArguments | None = None

    def take_sizes_from_host(self) -> SizeArguments:
        def unique(name: str) -> str:
            self._lasting.add(name := self.unique(name))
            return name

        self.sizes = SizeArguments(unique)
        return self.sizes

    @cached_property
    def index_type(self) -> str:
        """The C type of indices, to be asked for once all the code is written."""
        fit = (arith.less(reach, _LARGEST_NARROW) for reach in sorted(self._reaches, key=str))
        return "int" if self._largest < _LARGEST_NARROW and guards.assume(arith.all_of(*fit)) else "long"

    def line(self, text: str) -> None:
        self._body.append(Line(text))

    def declare(self, kind: str, name: str, value: str) -> None:
        """Adds the declaration of a constant."""
        self._body.append(Declaration(kind, name, value))

    def macro(self, name: str, *args: object) -> str:
        """A use of a macro, which the kernel will therefore define."""
        self.macros.add(name)
        return f"{name}({', '.join(map(str, args))})" if args else name

    def take(self) -> str:
        """The statements so far in C, which are then forgotten. What they computed stays known."""
        text = printed(self._body, self.superseded - self.used)
        self._body.clear()
        return text

    def scope(self, head: str = "") -> AbstractContextManager[None]:
        """A block in braces, after a head such as `if (x)`."""
        return self._inside(Scope(head))

    def otherwise(self, test: str = "") -> AbstractContextManager[None]:
        """The `else` of the scope that has just ended or, with a test, its `else if`."""
        assert isinstance(self._body[-1], Scope)
        return self._inside(Scope(f"if ({test})" if test else "", is_else=True))

    @contextmanager
    def _inside(self, scope: Scope) -> Iterator[None]:
        self._body.append(scope)
        body, names = self._body, set(self._names)
        self.known, self._body = self.known.new_child(), scope.body
        yield
        self.known, self._body, self._names = self.known.parents, body, names

    def unique(self, name: str) -> str:
        names = itertools.chain([name], (f"{name}_{k}" for k in itertools.count(2)))
        name = next(n for n in names if n not in self._names and n not in self._lasting)
        self._names.add(name)
        return name

    def index_name(self, name: str, role: str = "") -> str:
        """A C name for one of the user's indices, or for something that goes with one."""
        plain = identifier(name)
        return self.unique(f"{plain}_{role}" if role else plain if _SAFE_NAME.fullmatch(plain) else f"{plain}_index")

    def temporary(self, prefix: str = "v") -> str:
        return self.unique(f"{prefix}{next(self._numbers)}")

    def type(self, dtype: DType, width: int, of_tensor: bool = False) -> str:
        name = self.data_types.get(dtype, ctype(dtype)) if of_tensor else ctype(dtype)
        return self.vector(name, width)

    def vector(self, name: str, width: int) -> str:
        if width == 1:
            return name
        if width == self.macro_width:
            return f"VEC({name})"
        return self.macro("VEC_OF", name, width) if name in self.data_types.values() else f"{name}{width}"

    def function(self, name: str, width: int) -> str:
        """The name at one width of a function that exists at every width."""
        return name if width == 1 else f"{name}{width}"

    def variable(self, name: str | Expression, low: Term, high: Term, scale: int = 1) -> Term:
        """A term for a C variable, or for an operand, whose value is a multiple of `scale` from `low` to `high`."""
        spelled = name if isinstance(name, Expression) else Expression(name, is_word=True)
        key = f"{spelled.text}#c{next(self._numbers)}"
        self._spelling[key] = spelled, scale
        self.allow_for(low)
        self.allow_for(high)
        return scale * arith.ranging(key, arith.ceil_div(low, scale), arith.floor_divide(high, scale))

    def adopt(self, var: Var, text: str) -> None:
        """Spells a variable from outside the kernel's code as an operand in C."""
        self._spelling[var.name] = Expression(text), 1

    def define(self, name: str, text: str, low: Term, high: Term, scale: int = 1) -> Term:
        if low == high:
            return arith.lift(low)
        self.declare("index_t", name, text)
        return self.variable(name, low, high, scale)

    def named(self, name: str, term: Term) -> Term:
        """The term as a variable of its own, unless it is one."""
        if arith.constant(term) is not None or isinstance(term, Var):
            return term
        return self.define(self.index_name(name), self.index(term, bare=True), *arith.ends(term), arith.divisor(term))

    def digits(self, number: Term, lengths: Sequence[Term]) -> list[Term]:
        """A flat number as a position in a box. Where the box is open, each digit is named, and so has its range."""
        if not any(map(arith.has_sizes, (number, *lengths))):
            return arith.digits(number, lengths)
        found = []
        for place in reversed(range(len(lengths))):
            length, is_last = lengths[place], all(outer == 1 for outer in lengths[:place])
            digit = number if is_last else arith.modulo(number, length)
            text = self.index(digit, bare=True) if length != 1 else ""
            found.append(self.define(self.temporary("digit"), text, 0, length - 1))
            if length != 1 and not is_last:
                outer = arith.product(lengths[:place])
                number = self.variable(self.as_operand(arith.floor_divide(number, length)), 0, outer - 1)
        return found[::-1]

    def added(self, term: Term) -> str:
        """What adds a term in C, sign first."""
        value = arith.constant(term)
        return f"+ {self.operand(term)}" if value is None else f"{'+-'[value < 0]} {abs(value)}"

    def operand(self, term: Term) -> str:
        """A term in C that any operator may take."""
        return self.as_operand(term).text

    def as_operand(self, term: Term) -> Expression:
        """The expression of a term, in parentheses unless it is one word."""
        found = self.expression(term)
        return found if found.is_word else found.parenthesized()

    @contextmanager
    def loop(self, name: str, start: Term, stop: Term, step: int = 1, unroll: bool = False) -> Iterator[Term]:
        if step == 1 and arith.constant(stop - start) == 1:
            yield arith.lift(start)
            return
        first, last = self.index(start), self.index(stop)
        self.allow_for(arith.ends(stop)[1] + step)
        if unroll:
            self.line("#pragma unroll")
        with self.scope(
            f"for (index_t {name} = {first}; {name} < {last}; {f'++{name}' if step == 1 else f'{name} += {step}'})"
        ):
            yield self.variable(name, arith.ends(start)[0], arith.ends(stop)[1] - 1)

    @contextmanager
    def when(self, condition: Term) -> Iterator[None]:
        if condition == arith.TRUE:
            yield
        else:
            with self.scope(f"if ({self.condition(condition)})"):
                yield

    def allow_for(self, term: Term) -> None:
        """Makes the index type wide enough for a term."""
        if self.sizes and arith.has_sizes(term):
            self._reaches |= arith.reaches(term)
        else:
            self._largest = max(self._largest, arith.magnitude(term))

    def widen(self) -> None:
        """Makes the index type `long`."""
        self._largest = max(self._largest, _LARGEST_NARROW)

    def index(self, term: Term, bare: bool = False) -> str:
        """A term in C. Unless it is `bare`, a lone division or clamp gets a name, so that it is computed once."""
        parts, offset = arith.split(term)
        is_lone = not offset and list(parts.values()) == [1]
        if bare and is_lone and not isinstance(term, Var) and not self._is_argument(term):
            self.allow_for(term)
            return self.known.get(term) or self._atom(term)
        return self.expression(term).text

    def expression(self, term: Term) -> Expression:
        """A term in C, as a sum of multiples of names."""
        self.allow_for(term)
        parts, offset = arith.split(term)
        pieces = [(factor, *self._scaled(atom, abs(factor))) for atom, factor in parts.items()]
        pieces.sort(key=lambda piece: (piece[0] < 0, -piece[1], piece[2].text))
        addends = [(factor < 0, addend) for factor, _, addend in pieces]
        if offset or not addends:
            leads = offset > 0 and all(minus for minus, _ in addends)
            addends.insert(0 if leads else len(addends), (offset < 0, Expression(str(abs(offset)), is_word=True)))
        (is_negative, first), *others = addends
        if not is_negative and not others:
            return first
        rest = "".join(f" {'-' if minus else '+'} {addend.text}" for minus, addend in others)
        return Expression(f"{'-' if is_negative else ''}{first.text}{rest}", has_sum=True)

    def _is_argument(self, term: Term) -> bool:
        return self.sizes is not None and arith.is_uniform(term)

    def _scaled(self, atom: Term, factor: int) -> tuple[int, Expression]:
        """A multiple of an atom in C, after the factor that is written in it."""
        if self.sizes and self._is_argument(atom):
            name = Expression(self.sizes.value(atom), is_word=True)
        elif isinstance(atom, Var):
            name, scale = self._spelling[atom.name]
            if factor % scale == 0:
                factor //= scale
            else:
                text = self.macro("DIV", name.text, scale) if atom.low >= 0 else f"({name.text} / {scale})"
                name = Expression(text, has_sum=name.has_sum)
        else:
            if atom not in self.known:
                text, temporary = self._atom(atom), self.temporary("t")
                self.declare("index_t", temporary, text)
                self.known[atom] = temporary
            name = Expression(self.known[atom], is_word=True)
        return factor, name if factor == 1 else Expression(f"{name.text} * {factor}", has_sum=name.has_sum)

    def _atom(self, atom: Term) -> str:
        if isinstance(atom, arith.Choice):
            return (
                f"{self.condition(atom.args[0], nested=True)} ? {self.index(atom.args[1])} : {self.index(atom.args[2])}"
            )
        if isinstance(atom, arith.Product):
            given = [factor for factor in atom.args if self._is_argument(factor)]
            factors = [factor for factor in atom.args if factor not in given]
            return " * ".join(map(self.index, [*factors, arith.product(given)] if given else factors))
        if isinstance(atom, arith.Min | arith.Max):
            return self.macro("MIN" if isinstance(atom, arith.Min) else "MAX", *map(self.index, atom.args))
        assert isinstance(atom, arith.FloorDiv | arith.Mod)
        (dividend, by), is_quotient = atom.args, isinstance(atom, arith.FloorDiv)
        if not (arith.denominator(atom) or (self._is_argument(by) and guards.assume(arith.less(0, by)))):
            self.helpers["floor_division",] = None
            return f"floor_{'div' if is_quotient else 'mod'}({self.index(dividend)}, {self.index(by)})"
        raised = self.raised(dividend, by)
        dividend += arith.multiply(raised, by)
        if arith.denominator(atom):
            text = self.macro("DIV" if is_quotient else "MOD", self.index(dividend), by)
        elif is_quotient:
            assert self.sizes is not None
            text = self.macro("QUOTIENT", self.index(dividend), *self.sizes.reciprocal(by))
        else:
            text = f"{self.index(atom.args[0])} - {self.operand(arith.FloorDiv(*atom.args))} * {self.operand(by)}"
        return f"{text} - {self.operand(raised)}" if raised != 0 and is_quotient else text

    def raised(self, dividend: Term, by: Term) -> Term:
        """How many divisors to add to a dividend so that it is not negative, since C's division truncates."""
        if (least := arith.bounds(dividend)[0]) >= 0:
            return arith.lift(0)
        return arith.maximum(-arith.floor_divide(arith.ends(dividend)[0] if self.sizes else least, by), 0)

    def condition(self, condition: Term, nested: bool = False) -> str:
        if isinstance(condition, arith.NonNegative):
            parts, offset = arith.split(condition.args[0])
            lone = next(iter(parts)) if len(parts) == 1 else None
            scale = self._spelling[lone.name][1] if isinstance(lone, Var) and not self._is_argument(lone) else 1
            above = arith.join((atom, n * scale) for atom, n in parts.items() if n > 0)
            below = arith.join((atom, -n * scale) for atom, n in parts.items() if n < 0)
            if above == 0:
                return f"{self.index(below)} <= {self.index(offset * scale)}"
            return f"{self.index(above)} >= {self.index(below - offset * scale)}"
        if not condition.args:
            return "1" if condition == arith.TRUE else "0"
        sign = " && " if isinstance(condition, arith.AllOf) else " || "
        text = sign.join([self.condition(part, nested=True) for part in condition.args])
        return f"({text})" if nested else text
