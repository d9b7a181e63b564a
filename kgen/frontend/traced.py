"""What a traced function handles: `Value`, one number for each point of a statement, and whole `Tensor`s."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from kgen import dtypes
from kgen.bind import BATCH, Variable
from kgen.dtypes import DType
from kgen.errors import DTypeError, NotationError, ShapeError
from kgen.frontend import aliasing, views
from kgen.frontend.array_methods import ArrayMethods
from kgen.frontend.host_arrays import as_numpy, is_host_array
from kgen.frontend.keys import as_integers, has_arrays, is_subscript, is_whole
from kgen.frontend.numpy_functions import call_function, call_ufunc, numpy_api, untraceable
from kgen.frontend.scalars import NumberProtocol, array_attribute
from kgen.frontend.trace import ACTIVE, current
from kgen.ir import Expr, Index, build, indices_in, walk

_Method = Callable[[Any, Any], Any]


def _operators(op: str) -> tuple[_Method, _Method, _Method]:
    """The plain, reflected and in-place forms of an operator."""
    function = partial(build.apply, op)

    def method(self: Operand, other: Any, reflected: bool) -> Any:
        if getattr(other, "_is_selection", False):
            return NotImplemented
        if self._is_number and not (
            isinstance(other, Operand | int | float | complex | np.generic) or is_host_array(other)
        ):
            if op in ("eq", "ne") and isinstance(other, str | None):
                return NotImplemented
            self._number()  # Only the plain number knows what to make of a list or a Fraction.
        return combine(function, other, self) if reflected else combine(function, self, other)

    return lambda a, b: method(a, b, False), lambda a, b: method(a, b, True), lambda a, b: a._in_place(op, b)


class Operand:
    """The arithmetic that values and tensors share."""

    _is_number = False
    _number: Callable[[], Any]
    #: For `t[key]`, the tensor and the key, so that `t[key] += v` can be told from a read.
    _place: tuple[Tensor, Any] | None = None
    #: For the result of `t[key] += v`, the reduction and v.
    _update: tuple[str, Any] | None = None

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floordiv")
    __mod__, __rmod__, __imod__ = _operators("mod")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitand")
    __or__, __ror__, __ior__ = _operators("bitor")
    __xor__, __rxor__, __ixor__ = _operators("bitxor")
    __lshift__, __rlshift__, __ilshift__ = _operators("shl")
    __rshift__, __rrshift__, __irshift__ = _operators("shr")
    __lt__, __le__, __gt__, __ge__ = (_operators(op)[0] for op in ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = (_operators(op)[0] for op in ("eq", "ne"))
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy's own functions, and its operators on an array and a traced operand."""
        return call_ufunc(ufunc, method, operands, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's other functions, which would otherwise walk a tensor element by element."""
        return call_function(function, args, kwargs)

    def __copy__(self) -> Any:
        return +self

    def __deepcopy__(self, memo: Any) -> Any:
        return +self

    def __neg__(self) -> Any:
        return combine(partial(build.apply, "neg"), self)

    def __pos__(self) -> Any:
        return self.copy() if isinstance(self, Tensor) else self

    def __abs__(self) -> Any:
        return combine(partial(build.apply, "abs"), self)

    def __invert__(self) -> Any:
        return combine(partial(build.apply, "invert"), self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def astype(self, dtype: Any, order: str = "K", casting: Any = "unsafe", copy: bool = True) -> Any:
        """Converts to another element type."""
        if casting != "unsafe" or not copy:
            return numpy_api().elementwise.astype(self, dtype, copy=copy, casting=casting)
        return combine(lambda value: build.cast(value, dtypes.resolve(dtype)), self)

    def __bool__(self) -> bool:
        advice = "Choose with kgen.where(), guard with kgen.when(), and join conditions with & and |, not `a < i < b`."
        raise NotationError("an index or an element has no truth value while the op is traced", advice=advice)


class Value(NumberProtocol, Operand):  # type: ignore[override]
    """An index, a run-time scalar, an element of a tensor, or arithmetic on those."""

    shape = array_attribute(lambda value: as_tensor(value).shape if is_batched(value) else ())
    ndim = array_attribute(lambda value: len(value.shape))
    dtype = array_attribute(lambda value: value.expr.dtype)

    def __init__(self, expr: Expr | Callable[[], Expr]) -> None:
        self._source, self._trace = expr, ACTIVE.get()

    @cached_property
    def expr(self) -> Expr:
        return self._source if isinstance(self._source, Expr) else self._source()

    def __getitem__(self, key: Any) -> Any:
        if self._is_number:
            return self._number()[key]
        return as_tensor(self)[key]

    __iter__: Any = None

    def _tensor_with(self, attribute: str) -> Tensor | None:
        return as_tensor(self) if hasattr(Tensor, attribute) and is_whole(self.expr) else None

    def __bool__(self) -> bool:
        return bool(self._number()) if self._is_number else super().__bool__()

    def _in_place(self, op: str, other: Any) -> Any:
        if self._place is None or op not in ("add", "mul"):
            return combine(partial(build.apply, op), self, other)
        other = _captured(other)
        result = Value(lambda: as_expr(combine(partial(build.apply, op), self, other)))
        if self._update is None:
            result._place, result._update = self._place, (op, other)
        return result


class LoneIndex(Value):
    """What `kgen.indices("i")` gives: an index that also unpacks, so `i = ` and `(i,) = ` both work."""

    def __iter__(self) -> Iterator[Value]:
        yield Value(self.expr)


class Tensor(ArrayMethods, Operand):
    """A tensor inside a traced function."""

    #: A slice, reshape, transpose or NumPy array. It has no elements of its own.
    is_view = False
    #: It came from a key with `...`, so its axes are batch axes and it can stand beside elements.
    is_batch = False
    #: It came from a key of integers alone. With no axes left, it is a number in NumPy, which no update reaches.
    _is_element = False
    #: It was computed and has no axes. That too is a number in NumPy, so `+=` makes a new one.
    _is_scalar = False
    #: For a slice, reshape or transpose, how it was taken.
    _alias: aliasing.Alias | None = None
    #: How many updates through views this tensor has had or, for a view, has seen.
    _version = 0
    #: It is a copy that still shares its state with the original.
    _is_shared = False

    def __init__(self, variable: Variable | Callable[[], Variable]) -> None:
        self._source = variable

    @property
    def variable(self) -> Variable:
        if (trace := ACTIVE.get()) is not None:
            trace.flush()
        if not isinstance(self._source, Variable):
            self._source = self._source()
        is_behind = self._version != self._root._version
        if self._alias is not None and is_behind and not (self._is_element and self._source.state().shape == ()):
            self._source, self._version = self._alias.take(self._alias.parent).variable, self._root._version
        return self._source

    @property
    def _root(self) -> Tensor:
        tensor = self
        while tensor._alias is not None:
            tensor = tensor._alias.parent
        return tensor

    def _as_view(self, alias: aliasing.Alias) -> Tensor:
        self.is_view, self._alias, self._version = True, alias, alias.parent._root._version
        return self

    def copy(self, order: str = "C") -> Tensor:
        """A tensor with the same values, which no update of either carries over to the other."""
        twin = Tensor(Variable(self.variable.name, base=self.variable.state()))
        twin.is_batch, twin._is_shared = self.is_batch, True
        twin._is_scalar = self._is_scalar or (self._is_element and twin.ndim == 0)
        return twin

    @property
    def shape(self) -> tuple[int, ...]:
        return self.variable.state().shape

    @property
    def dtype(self) -> DType:
        return self.variable.state().dtype

    def __repr__(self) -> str:
        return f"<kgen.Tensor {self.variable.name}>"

    def reshape(self, *shape: Any, order: str = "C") -> Tensor:
        if order == "F":
            return self.T.reshape(as_integers(shape, "shape")[::-1]).T
        if order != "C":
            raise untraceable(f"reshape with order={order!r}", "Inside an op, order can be 'C' or 'F'.")
        new = views.resolved_shape(self.shape, as_integers(shape, "shape"))
        axes = views.axes_of(new)
        reshaped = define(axes, self.variable.read(views.reshaped(self.shape, axes, new)), "reshaped")
        return reshaped._as_view(aliasing.of_reshape(self, new))

    def transpose(self, *axes: Any) -> Tensor:
        rank = self.ndim
        given = range(rank)[::-1] if not axes or axes[0] is None else as_integers(axes, "axes")
        order = [axis + rank if axis < 0 else axis for axis in given]
        if sorted(order) != list(range(rank)):
            raise ShapeError(f"axes {tuple(given)} are not an order of the {rank} axes of shape {self.shape}")
        indices = views.axes_of(self.shape)
        transposed = define([indices[axis] for axis in order], self.variable.read(indices), "transposed")
        return transposed._as_view(aliasing.of_transpose(self, order))

    def __getitem__(self, key: Any) -> Any:
        # Reading waits until the result is used, because `out[i] += v` comes here before anything is written.
        variable, before = self.variable, copy.copy(self.variable)
        parts = key if isinstance(key, tuple) else (key,)
        if has_arrays(parts, variable):
            items = numpy_api().read_items(self, parts)
            if isinstance(items, Tensor) and items.is_view:
                items._place = self, key
            return items

        def source() -> Variable:
            return variable if variable.statements is before.statements and variable.base is before.base else before

        def piece() -> Variable:
            axes, subscripts = views.sliced(source().state().shape, parts)
            return define(axes, source().read(subscripts), "sliced").variable

        result: Operand
        if any(map(is_subscript, parts)):
            subscripts = _element_key(parts, variable)
            result = Value(lambda: source().read(subscripts))
        else:
            result = Tensor(piece)._as_view(aliasing.of_slice(self, key))
            result.is_batch = any(part is ... for part in parts)
            result._is_element = all(isinstance(part, int | np.integer) for part in parts)
        result._place = self, key
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        trace = current()
        place = value._place if isinstance(value, Operand) and value._update else None
        is_pending = trace.pending is not None and trace.pending[0] is value
        if not (place and place[0] is self and place[1] is key and (is_pending or isinstance(value, Value))):
            self._write(key, value, None)
            return
        if is_pending:
            trace.pending = None
        op, other = value._update
        if op in ("add", "mul") and not (is_pending and aliasing.needs_old_values(self, key, other)):
            self._write(key, other, op)
        else:
            self._write(key, combine(partial(build.apply, op), self[key], other), None)
        if is_pending:
            value._source = self[key]._source

    def require_writeable(self) -> None:
        if self.is_view:
            advice = "Update a copy of it, from x.copy(), or pass the array itself as an argument."
            raise NotationError("this view or constant cannot be written to", advice=advice)
        if self._is_shared:
            variable, axes = self.variable, views.axes_of(self.shape)
            variable.base, self._is_shared = define(axes, variable.read(axes), variable.name).variable.base, False

    def _write(self, key: Any, value: Any, reduction: str | None) -> None:
        if self._alias is not None:
            aliasing.write_items(self, key, value, reduction)
            return
        self.require_writeable()
        variable, parts, guards = self.variable, key if isinstance(key, tuple) else (key,), current().guards
        if has_arrays(parts, variable):
            numpy_api().write_items(self, parts, value, reduction)
            return
        is_sliced = any(isinstance(part, slice) for part in parts)
        if isinstance(value, list | tuple):
            value = numpy_api().dispatch.array(value)
        value = as_tensor(value) if is_host_array(value) or (is_sliced and is_batched(value)) else value
        shape = variable.base.shape if variable.base else variable.shape
        subscripts: Sequence[Any]
        axes: list[Index] = []
        if any(map(is_subscript, parts)) or _varies(value):
            subscripts, expr = _element_key(parts, variable), as_expr(value)
        elif shape is None:
            subscripts = _element_key(parts, variable)
            expr = value.variable.read([...]) if isinstance(value, Tensor) else as_expr(value)
        else:
            axes, subscripts = views.sliced(as_integers(shape, "shape"), parts)
            expr = _element(value, axes)
        guard = reduce(partial(build.apply, "and"), guards) if guards else None
        variable.write(subscripts, expr, guard=guard, reduction=reduction, loops=axes)

    def _in_place(self, op: str, other: Any) -> Any:
        if self._alias is not None:
            return self._update_later(op, _captured(other))
        result = combine(partial(build.apply, op), self, other)
        if self._is_scalar:
            return result
        if self.is_view or (not self._is_shared and self.variable.base is not None):
            self[...] = aliasing.fitting(self, result)
        elif isinstance(result, Tensor):  # It has no elements of its own yet, so it can become the result.
            if (
                self._is_shared
                and result.shape == self.shape
                and dtypes.widened(self.dtype, result.dtype) != self.dtype
            ):
                result = result.astype(self.dtype)
            self._source, self._is_shared = result.variable, False
        else:
            return result
        return self

    def _update_later(self, op: str, other: Any) -> Any:
        """`view += other`. It updates the view's tensor, unless `t[key] = ...` follows at once and does that itself."""
        trace, alias = current(), self._alias
        trace.flush()
        assert alias is not None
        if _varies(other):  # An element for each index is a new value, which only `t[key] += v` stores.
            element = Value(lambda: as_expr(self))
            element._place = self._place
            return element._in_place(op, other)
        result = Tensor(self._source)._as_view(alias)
        result.is_batch, result._place, result._update = self.is_batch, self._place, (op, other)

        def update() -> None:
            if self._place is not None and not self.is_batch and self.ndim == 0:  # In NumPy this is a number.
                result._source, result._alias = combine(partial(build.apply, op), self, other).variable, None
                result.is_view, result._is_shared, result._is_scalar = False, True, True
                return
            new = combine(partial(build.apply, op), aliasing.retaken(self), other)
            aliasing.overwrite(self, aliasing.fitting(self, new))

        trace.pending = result, update
        return result


def _captured(operand: Any) -> Any:
    """An operand for later use, with the values that it has now."""
    if is_host_array(operand):
        return as_tensor(operand) if operand.ndim else as_numpy(operand)[()]
    return operand


def _varies(value: Any) -> bool:
    return isinstance(value, Value) and bool(indices_in(value.expr))


def is_batched(value: Any) -> bool:
    """Whether it is a value for each point of the batch axes, and so stands for a tensor."""
    if not isinstance(value, Value) or value.expr.uniform:
        return False
    first = next((node for node in walk(value.expr) if isinstance(node, Index)), None)
    return first in BATCH and is_whole(value.expr)


def _element_key(parts: tuple[Any, ...], variable: Variable) -> list[Any]:
    if any(part is None or isinstance(part, slice) for part in parts):
        advice = "Give every axis an index or use `...`. To assign to a slice, declare the shape in kgen.tensor()."
        raise NotationError(f"a slice cannot stand among the subscripts of `{variable.name}`", advice=advice)
    return [part if part is ... else as_expr(part, "a subscript") for part in parts]


def _element(value: Any, axes: Sequence[Index]) -> Expr:
    return value.variable.read(views.assigned(value.shape, axes)) if isinstance(value, Tensor) else as_expr(value)


def as_expr(value: Any, what: str = "a value") -> Expr:
    """An operand of a statement."""
    if isinstance(value, Value):
        value._require_current()
        return value.expr
    if is_host_array(value) and value.ndim == 0:
        value = as_numpy(value)[()]
    if isinstance(value, Tensor) and (value.is_batch or value.ndim == 0):
        return value.variable.read([...] if value.ndim else [])
    if isinstance(value, Tensor) or is_host_array(value):
        advice = "Subscript it with indices; kgen.constant() brings a NumPy array in."
        raise NotationError(f"{what} must be one number, not a whole tensor of shape {value.shape}", advice=advice)
    if not isinstance(value, int | float | complex | np.generic):
        raise DTypeError(f"{what} must be a number, not {type(value).__name__}")
    return build.const(value)


def as_tensor(value: Any) -> Tensor:
    """A tensor from a traced one, a number, or an array, which becomes a further input of the op."""
    if isinstance(value, Tensor):
        return value
    if is_batched(value):
        variable = Variable("t")
        variable.write([...], value.expr)
        return Tensor(variable).copy()
    if _varies(value):
        raise NotationError("expected a tensor, not an element", advice="Write it to a kgen.tensor() first.")
    if isinstance(value, Value | int | float | complex | np.generic):
        return define([], as_expr(value))
    if not (hasattr(value, "shape") and hasattr(value, "dtype")):
        raise DTypeError(f"expected a tensor, not {type(value).__name__}")
    tensor = Tensor(current().add_constant(as_numpy(value)))
    tensor.is_view = True
    return tensor


def define(axes: Sequence[Index], value: Expr, name: str = "t") -> Tensor:
    """The tensor that holds `value` at each point of `axes`."""
    variable = Variable(name, tuple(axis.extent for axis in axes))
    variable.write(axes, value)
    variable.settle()
    return Tensor(variable)


def combine(function: Callable[..., Expr], *operands: Any) -> Any:
    """Applies a function to values, or with NumPy's broadcasting to each element of tensors."""
    operands = tuple(as_tensor(x) if is_host_array(x) and x.ndim else x for x in operands)
    if any(map(is_batched, operands)) and all(is_batched(x) for x in operands if _varies(x)):
        arrays = [x for x in operands if isinstance(x, Tensor | Value) and x.shape]
        if any(x.shape != arrays[0].shape or (isinstance(x, Tensor) and not x.is_batch) for x in arrays):
            operands = tuple(as_tensor(x) if is_batched(x) else x for x in operands)
    if any(isinstance(x, Tensor) for x in operands):
        operands = tuple(numpy_api().dispatch.array(x) if isinstance(x, list | tuple) else x for x in operands)
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if not tensors or any(map(_varies, operands)):
        return Value(function(*map(as_expr, operands)))
    axes = views.axes_of(views.broadcast_shape([tensor.shape for tensor in tensors]))
    result = define(axes, function(*(_element(operand, axes) for operand in operands)))
    result.is_batch = all(tensor.is_batch or tensor.ndim == 0 for tensor in tensors)
    result._is_scalar = not axes
    return result
