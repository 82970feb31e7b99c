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
INDEX = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@extending.register_model(Vector)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Vector) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


class Emitter:
    """What the instructions of one call are written with."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def vector(self, index: int, lanes: Vector) -> Any:
        """An argument as such a vector. A scalar is converted, and repeated."""
        if isinstance(self.kinds[index], Vector):
            return self.values[index]
        return self.repeated(self.scalar(index, lanes.dtype), lanes.width)

    def repeated(self, number: Any, width: int) -> Any:
        blank = ir.VectorType(number.type, width)(ir.Undefined)
        first = self.builder.insert_element(blank, number, INDEX(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(INDEX, width)(None))

    def vectors(self, lanes: Vector, first: int = 0) -> list[Any]:
        return [self.vector(index, lanes) for index in range(first, len(self.values))]

    def scalar(self, index: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[index], self.kinds[index], kind)

    def address(self, offset: Any, of: int = 0) -> Any:
        """Of an item of an argument that is a contiguous array, taken as flat."""
        array = self.context.make_array(self.kinds[of])(self.context, self.builder, self.values[of])
        return self.builder.gep(array.data, [offset])

    def vector_address(self, lanes: Vector) -> Any:
        index = self.scalar(1, types.intp)
        address = self.address(self.builder.mul(index, index.type(lanes.width)))
        return self.builder.bitcast(address, self.context.get_value_type(lanes).as_pointer())

    def call(self, name: str, lanes: Vector, operands: list[Any]) -> Any:
        """Call the form of one of LLVM's intrinsics that suits such a vector of floats."""
        kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
        name = f"llvm.{name}.v{lanes.width}f{lanes.dtype.bitwidth}"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, name), operands
        )

    def prefetch(self, address: Any) -> None:
        address = self.builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INDEX, INDEX, INDEX])
        function = self.builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        self.builder.call(function, [address, INDEX(0), INDEX(3), INDEX(1)])

    def compare(self, symbol: str, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return (self.builder.icmp_signed if whole else self.builder.fcmp_ordered)(symbol, a, b)


Emit = Callable[[Emitter], Any]


def instruction(result: Any, kinds: tuple[Any, ...], emit: Emit) -> Any:
    return result(*kinds), lambda *call: emit(Emitter(*call))


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(define))


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _loader(width: int) -> Callable[..., Any]:
    def load(_: Any, array: Any, index: Any) -> Any:
        """The `index`-th vector in the memory of a contiguous array."""
        lanes = Vector(array.dtype, width)
        return instruction(
            lanes, (array, index), lambda e: e.builder.load(e.vector_address(lanes), align=4)
        )

    return intrinsic(load)


load, load_strip = _loader(WIDTH), _loader(STRIP)


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load` and `load_strip`."""

    def emit(e: Emitter) -> None:
        e.builder.store(e.values[2], e.vector_address(lanes), align=4)

    fits = array.dtype == lanes.dtype
    return instruction(types.none, (array, index, lanes), emit) if fits else None


@intrinsic
def onward(_: Any, array: Any, offset: Any) -> Any:
    """A contiguous array's memory from an item on, for indexing only. Unlike a slice, it's free."""

    def emit(e: Emitter) -> Any:
        view = e.context.make_array(e.result)(e.context, e.builder)
        view.data = e.address(e.scalar(1, types.intp))
        return view._getvalue()

    return instruction(types.Array(array.dtype, 1, "C"), (array, offset), emit)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring what `load` would read into the cache. The index may be out of range."""
    lanes = Vector(array.dtype)
    return instruction(types.none, (array, index), lambda e: e.prefetch(e.vector_address(lanes)))


@intrinsic
def align_stack(_: Any) -> Any:
    """A kernel calls this first. Otherwise each vector that it spills straddles two cache lines."""

    def emit(e: Emitter) -> None:
        slot = cgutils.alloca_once(e.builder, INDEX)
        slot.align = 64
        e.prefetch(slot)  # Any use will do, to keep the slot from being optimised away.

    return instruction(types.none, (), emit)


@intrinsic
def lane_numbers(_: Any) -> Any:
    numbers = ir.VectorType(INDEX, WIDTH)(list(range(WIDTH)))
    return instruction(Vector(types.int32), (), lambda e: numbers)


def _converter(name: str, dtype: Any) -> Callable[..., Any]:
    def convert(_: Any, lanes: Any) -> Any:
        def emit(e: Emitter) -> Any:
            return getattr(e.builder, name)(e.values[0], e.context.get_value_type(e.result))

        return instruction(Vector(dtype, lanes.width), (lanes,), emit)

    return intrinsic(convert)


# A key is a float32's bits as a whole number. If no value is negative, the order is the same.
as_keys, as_singles = _converter("bitcast", types.int32), _converter("bitcast", types.float32)
as_floats = _converter("sitofp", types.float64)  # Of whole numbers.
truncated = _converter("fptosi", types.int32)


@intrinsic
def gather(_: Any, array: Any, offsets: Any, stride: Any) -> Any:
    """The items at these offsets, times `stride`, from the first item of an array."""

    def emit(e: Emitter) -> Any:
        result = e.context.get_value_type(e.result)(ir.Undefined)
        for lane in map(INDEX, range(WIDTH)):
            offset = e.builder.extract_element(e.values[1], lane)
            offset = e.context.cast(e.builder, offset, offsets.dtype, types.intp)
            offset = e.builder.mul(offset, e.scalar(2, types.intp))
            result = e.builder.insert_element(result, e.builder.load(e.address(offset)), lane)
        return result

    return instruction(Vector(array.dtype), (array, offsets, stride), emit)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """A number in every lane."""
    lanes = Vector(number)
    return instruction(lanes, (number,), lambda e: e.vector(0, lanes))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the mask's lanes and `b` in the others."""
    lanes = _first_vector(a, b) or Vector(a, mask.width)
    return instruction(
        lanes, (mask, a, b), lambda e: e.builder.select(e.values[0], *e.vectors(lanes, first=1))
    )


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as a whole number, with the first lane as the lowest bit."""

    def emit(e: Emitter) -> Any:
        return e.builder.zext(
            e.builder.bitcast(e.values[0], ir.IntType(mask.width)), ir.IntType(64)
        )

    return instruction(types.int64, (mask,), emit)


@intrinsic
def mask_of(_: Any, number: Any) -> Any:
    """The reverse of `bits`."""

    def emit(e: Emitter) -> Any:
        return e.builder.bitcast(e.scalar(0, types.uint16), e.context.get_value_type(e.result))

    return instruction(Vector(types.boolean), (number,), emit)


@intrinsic
def count_bits(_: Any, number: Any) -> Any:
    return instruction(number, (number,), lambda e: e.builder.ctpop(e.values[0]))


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """The position of the lowest bit that is set."""
    return instruction(number, (number,), lambda e: e.builder.cttz(e.values[0], cgutils.true_bit))


def _chooser(symbol: str) -> Callable[..., Any]:
    def choose(_: Any, a: Any, b: Any) -> Any:
        def emit(e: Emitter) -> Any:
            first, second = e.vectors(a)
            return e.builder.select(e.compare(symbol, first, second), first, second)

        return instruction(a, (a, b), emit)

    return intrinsic(choose)


def _multiply_adder(name: str) -> Callable[..., Any]:
    def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
        return instruction(a, (a, b, c), lambda e: e.call(name, a, e.vectors(a)))

    return intrinsic(multiply_add)


def _reducer(combine: Callable[[Emitter, Any, Any], Any]) -> Callable[..., Any]:
    def reduce(_: Any, lanes: Any) -> Any:
        def emit(e: Emitter) -> Any:
            vector = e.values[0]
            while (half := vector.type.count // 2) > 0:
                picks = (ir.VectorType(INDEX, half)(list(range(at, at + half))) for at in (0, half))
                vector = combine(e, *(e.builder.shuffle_vector(vector, vector, p) for p in picks))
            return e.builder.extract_element(vector, INDEX(0))

        return instruction(lanes.dtype, (lanes,), emit)

    return intrinsic(reduce)


lesser, greater = _chooser("<"), _chooser(">")  # With a NaN, these give their second operand.
multiply_add = _multiply_adder("fmuladd")  # a * b + c, rounded once or twice as suits the CPU.
fused = _multiply_adder("fma")  # a * b + c, rounded once.
least = _reducer(lambda e, a, b: e.builder.select(e.compare("<", a, b), a, b))
greatest = _reducer(lambda e, a, b: e.builder.select(e.compare(">", a, b), a, b))
sum_of = _reducer(
    lambda e, a, b: (e.builder.add if a.type.element == INDEX else e.builder.fadd)(a, b)
)


@intrinsic
def greatest_product(_: Any, rows: Any, others: Any, n_words: Any, starts: Any) -> Any:
    """For each of sixteen rows, the greatest of `starts[i]` plus its dot product with other row i.

    Both arrays hold `n_words` vectors, with a row in each lane and two 16-bit numbers in a word.
    LLVM knows this way to multiply and add pairs, and uses the CPU's instruction for it.
    """

    def emit(e: Emitter) -> Any:
        b, best, lanes = e.builder, None, ir.VectorType(INDEX, WIDTH)
        shorts, longs = ir.VectorType(ir.IntType(16), 2 * WIDTH), ir.VectorType(INDEX, 2 * WIDTH)
        evens, odds = (lanes(list(range(first, 2 * WIDTH, 2))) for first in (0, 1))
        for some in range(8), range(8, WIDTH):  # More sums would not fit in the registers.
            firsts = [e.repeated(b.load(e.address(INDEX(i), of=3)), WIDTH) for i in some]
            sums = [cgutils.alloca_once_value(b, first) for first in firsts]
            with cgutils.for_range(b, e.scalar(2, types.intp)) as loop:
                at = b.mul(loop.index, loop.index.type(WIDTH))
                own = b.load(b.bitcast(e.address(at), shorts.as_pointer()), align=4)
                for i, total in zip(some, sums, strict=True):
                    word = e.repeated(b.load(e.address(b.add(at, at.type(i)), of=1)), WIDTH)
                    both = b.mul(b.sext(own, longs), b.sext(b.bitcast(word, shorts), longs))
                    pairs = b.add(*(b.shuffle_vector(both, both, half) for half in (evens, odds)))
                    b.store(b.add(b.load(total), pairs), total)
            for total in map(b.load, sums):
                best = total if best is None else b.select(e.compare(">", total, best), total, best)
        return best

    return instruction(Vector(types.int32), (rows, others, n_words, starts), emit)


def _define_operator(function: Any, name: str) -> None:
    compares = not name.isidentifier()

    @extending.type_callable(function)  # type: ignore[untyped-decorator]
    def _(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            lanes = _first_vector(a, b)
            return Vector(types.boolean, lanes.width) if lanes and compares else lanes

        return result

    def lower(*call: Any) -> Any:
        e = Emitter(*call)
        lanes = _first_vector(*e.kinds)
        if compares:
            return e.compare(name, *e.vectors(lanes))
        prefix = "f" if isinstance(lanes.dtype, types.Float) else ""
        return getattr(e.builder, prefix + name)(*e.vectors(lanes))

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        extending.lower_builtin(function, *kinds)(lower)


for _function, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.rshift: "ashr",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
}.items():
    _define_operator(_function, _name)
