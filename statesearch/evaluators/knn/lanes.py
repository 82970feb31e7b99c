"""Vectors of numbers as values inside kernels.

LLVM maps a vector onto whatever registers the CPU has, so the kernels are vectorised by
construction, with the same source for AVX-512, AVX2 and NEON. Arithmetic operators and comparisons
work lane by lane, and a scalar operand stands for itself in every lane. Comparisons give masks,
which combine with `&` and `|`.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

Lanes = Any
WIDTH = 16
STRIP = 64  # The width of a long vector, which keeps four chains of additions in flight.

_INDEX = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@extending.register_model(_Lanes)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


class _Emitter:
    """What the instructions of one call are written with."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def vector(self, index: int, lanes: _Lanes) -> Any:
        """An argument as such a vector. A scalar is converted, and repeated."""
        if isinstance(self.kinds[index], _Lanes):
            return self.values[index]
        blank = self.context.get_value_type(lanes)(ir.Undefined)
        first = self.builder.insert_element(blank, self.scalar(index, lanes.dtype), _INDEX(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(_INDEX, lanes.width)(None))

    def vectors(self, lanes: _Lanes, first: int = 0) -> list[Any]:
        return [self.vector(index, lanes) for index in range(first, len(self.values))]

    def scalar(self, index: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[index], self.kinds[index], kind)

    def address(self, offset: Any) -> Any:
        """Of an item of the first argument, a contiguous array taken as flat."""
        array = self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0])
        return self.builder.gep(array.data, [offset])

    def vector_address(self, lanes: _Lanes) -> Any:
        index = self.scalar(1, types.intp)
        address = self.address(self.builder.mul(index, index.type(lanes.width)))
        return self.builder.bitcast(address, self.context.get_value_type(lanes).as_pointer())

    def call(self, name: str, lanes: _Lanes, operands: list[Any]) -> Any:
        result = self.context.get_value_type(self.result)
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        letter = "f" if isinstance(lanes.dtype, types.Float) else "i"
        name = f"llvm.{name}.v{lanes.width}{letter}{lanes.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, operands)

    def prefetch(self, address: Any) -> None:
        address = self.builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = self.builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        self.builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    @property
    def has_avx512(self) -> bool:
        return "+avx512f" in self.context.codegen().magic_tuple()[2].split(",")

    def compare(self, symbol: str, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return (self.builder.icmp_signed if whole else self.builder.fcmp_ordered)(symbol, a, b)


Emit = Callable[[_Emitter], Any]


def _instruction(result: Any, kinds: tuple[Any, ...], emit: Emit) -> Any:
    return result(*kinds), lambda *call: emit(_Emitter(*call))


def _intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(define))


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), None)


def _loader(width: int) -> Callable[..., Any]:
    def load(_: Any, array: Any, index: Any) -> Any:
        """The `index`-th vector in the memory of a contiguous array."""
        lanes = _Lanes(array.dtype, width)
        return _instruction(
            lanes, (array, index), lambda e: e.builder.load(e.vector_address(lanes), align=4)
        )

    return _intrinsic(load)


load, load_strip = _loader(WIDTH), _loader(STRIP)


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load` and `load_strip`."""

    def emit(e: _Emitter) -> None:
        e.builder.store(e.values[2], e.vector_address(lanes), align=4)

    return (
        _instruction(types.none, (array, index, lanes), emit)
        if array.dtype == lanes.dtype
        else None
    )


@_intrinsic
def onward(_: Any, array: Any, offset: Any) -> Any:
    """A contiguous array's memory from an item on, for indexing only. Unlike a slice, it's free."""

    def emit(e: _Emitter) -> Any:
        view = e.context.make_array(e.result)(e.context, e.builder)
        view.data = e.address(e.scalar(1, types.intp))
        return view._getvalue()

    return _instruction(types.Array(array.dtype, 1, "C"), (array, offset), emit)


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring what `load` would read into the cache. The index may be out of range."""
    lanes = _Lanes(array.dtype)
    return _instruction(types.none, (array, index), lambda e: e.prefetch(e.vector_address(lanes)))


@_intrinsic
def align_stack(_: Any) -> Any:
    """A kernel calls this first. Otherwise each vector that it spills straddles two cache lines."""

    def emit(e: _Emitter) -> None:
        slot = cgutils.alloca_once(e.builder, _INDEX)
        slot.align = 64
        e.prefetch(slot)  # Any use will do, to keep the slot from being optimised away.

    return _instruction(types.none, (), emit)


@_intrinsic
def can_pack(_: Any) -> Any:
    """Whether the CPU has an instruction for `pack`. This is a constant."""
    return _instruction(types.boolean, (), lambda e: ir.IntType(1)(e.has_avx512))


@_intrinsic
def pack(_: Any, lanes: Any, mask: Any) -> Any:
    """The mask's lanes, moved to the front. Only for use where `can_pack()`."""

    def emit(e: _Emitter) -> Any:
        vector, mask = e.values
        if not e.has_avx512:
            return vector
        return e.call("x86.avx512.mask.compress", lanes, [vector, vector, mask])

    return _instruction(lanes, (lanes, mask), emit)


@_intrinsic
def lane_numbers(_: Any) -> Any:
    numbers = ir.VectorType(_INDEX, WIDTH)(list(range(WIDTH)))
    return _instruction(_Lanes(types.int32), (), lambda e: numbers)


@_intrinsic
def as_keys(_: Any, singles: Any) -> Any:
    """The bits of float32 values, as whole numbers. If none is negative, the order is the same."""
    keys = ir.VectorType(_INDEX, WIDTH)
    return _instruction(
        _Lanes(types.int32), (singles,), lambda e: e.builder.bitcast(e.values[0], keys)
    )


@_intrinsic
def gather(_: Any, array: Any, offsets: Any, stride: Any) -> Any:
    """The items at these offsets, times `stride`, from the first item of an array."""

    def emit(e: _Emitter) -> Any:
        result = e.context.get_value_type(e.result)(ir.Undefined)
        for lane in map(_INDEX, range(WIDTH)):
            offset = e.builder.extract_element(e.values[1], lane)
            offset = e.context.cast(e.builder, offset, offsets.dtype, types.intp)
            offset = e.builder.mul(offset, e.scalar(2, types.intp))
            result = e.builder.insert_element(result, e.builder.load(e.address(offset)), lane)
        return result

    return _instruction(_Lanes(array.dtype), (array, offsets, stride), emit)


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """A number in every lane."""
    lanes = _Lanes(number)
    return _instruction(lanes, (number,), lambda e: e.vector(0, lanes))


@_intrinsic
def as_floats(_: Any, counts: Any) -> Any:
    """Whole numbers as float64."""
    return _instruction(
        _Lanes(types.float64),
        (counts,),
        lambda e: e.builder.sitofp(e.values[0], e.context.get_value_type(e.result)),
    )


@_intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the mask's lanes and `b` in the others."""
    lanes = _first_vector(a, b) or _Lanes(a, mask.width)
    return _instruction(
        lanes, (mask, a, b), lambda e: e.builder.select(e.values[0], *e.vectors(lanes, first=1))
    )


@_intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as a whole number, with the first lane as the lowest bit."""

    def emit(e: _Emitter) -> Any:
        return e.builder.zext(
            e.builder.bitcast(e.values[0], ir.IntType(mask.width)), ir.IntType(64)
        )

    return _instruction(types.int64, (mask,), emit)


@_intrinsic
def mask_of(_: Any, number: Any) -> Any:
    """The reverse of `bits`."""

    def emit(e: _Emitter) -> Any:
        return e.builder.bitcast(e.scalar(0, types.uint16), e.context.get_value_type(e.result))

    return _instruction(_Lanes(types.boolean), (number,), emit)


@_intrinsic
def count_bits(_: Any, number: Any) -> Any:
    return _instruction(number, (number,), lambda e: e.builder.ctpop(e.values[0]))


@_intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """The position of the lowest bit that is set."""
    return _instruction(number, (number,), lambda e: e.builder.cttz(e.values[0], cgutils.true_bit))


def _chooser(symbol: str) -> Callable[..., Any]:
    def choose(_: Any, a: Any, b: Any) -> Any:
        def emit(e: _Emitter) -> Any:
            first, second = e.vectors(a)
            return e.builder.select(e.compare(symbol, first, second), first, second)

        return _instruction(a, (a, b), emit)

    return _intrinsic(choose)


def _multiply_adder(name: str) -> Callable[..., Any]:
    def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
        return _instruction(a, (a, b, c), lambda e: e.call(name, a, e.vectors(a)))

    return _intrinsic(multiply_add)


def _reducer(combine: Callable[[_Emitter, Any, Any], Any]) -> Callable[..., Any]:
    def reduce(_: Any, lanes: Any) -> Any:
        def emit(e: _Emitter) -> Any:
            vector = e.values[0]
            while (half := vector.type.count // 2) > 0:
                picks = (
                    ir.VectorType(_INDEX, half)(list(range(at, at + half))) for at in (0, half)
                )
                vector = combine(e, *(e.builder.shuffle_vector(vector, vector, p) for p in picks))
            return e.builder.extract_element(vector, _INDEX(0))

        return _instruction(lanes.dtype, (lanes,), emit)

    return _intrinsic(reduce)


lesser, greater = _chooser("<"), _chooser(">")
multiply_add = _multiply_adder("fmuladd")  # a * b + c, rounded once or twice as suits the CPU.
fused = _multiply_adder("fma")  # a * b + c, rounded once.
least = _reducer(lambda e, a, b: e.builder.select(e.compare("<", a, b), a, b))
greatest = _reducer(lambda e, a, b: e.builder.select(e.compare(">", a, b), a, b))
sum_of = _reducer(lambda e, a, b: e.builder.fadd(a, b))


def _define_operator(function: Any, name: str) -> None:
    compares = not name.isidentifier()

    @extending.type_callable(function)  # type: ignore[untyped-decorator]
    def _(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            lanes = _first_vector(a, b)
            return _Lanes(types.boolean, lanes.width) if lanes and compares else lanes

        return result

    def lower(*call: Any) -> Any:
        e = _Emitter(*call)
        lanes = _first_vector(*e.kinds)
        if compares:
            return e.compare(name, *e.vectors(lanes))
        prefix = "f" if isinstance(lanes.dtype, types.Float) else ""
        return getattr(e.builder, prefix + name)(*e.vectors(lanes))

    for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        extending.lower_builtin(function, *kinds)(lower)


for _function, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
}.items():
    _define_operator(_function, _name)
