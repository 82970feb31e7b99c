"""numba's type for a vector, and how to write LLVM instructions on it. `vectors` uses them."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

WIDTH = 16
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
        blank = self.context.get_value_type(lanes)(ir.Undefined)
        first = self.builder.insert_element(blank, self.scalar(index, lanes.dtype), INDEX(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(INDEX, lanes.width)(None))

    def vectors(self, lanes: Vector, first: int = 0) -> list[Any]:
        return [self.vector(index, lanes) for index in range(first, len(self.values))]

    def scalar(self, index: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[index], self.kinds[index], kind)

    def address(self, offset: Any) -> Any:
        """Of an item of the first argument, a contiguous array taken as flat."""
        array = self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0])
        return self.builder.gep(array.data, [offset])

    def vector_address(self, lanes: Vector) -> Any:
        index = self.scalar(1, types.intp)
        address = self.address(self.builder.mul(index, index.type(lanes.width)))
        return self.builder.bitcast(address, self.context.get_value_type(lanes).as_pointer())

    def call(self, name: str, lanes: Vector, operands: list[Any]) -> Any:
        """Call the form of one of LLVM's intrinsics that suits such a vector."""
        letter = "f" if isinstance(lanes.dtype, types.Float) else "i"
        return self.call_named(
            f"llvm.{name}.v{lanes.width}{letter}{lanes.dtype.bitwidth}", operands
        )

    def call_named(self, name: str, operands: list[Any]) -> Any:
        """Call an intrinsic whose result is like its first operand."""
        kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, operands)

    def prefetch(self, address: Any) -> None:
        address = self.builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INDEX, INDEX, INDEX])
        function = self.builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        self.builder.call(function, [address, INDEX(0), INDEX(3), INDEX(1)])

    def has(self, feature: str) -> bool:
        """Whether the CPU that is compiled for has this feature."""
        return f"+{feature}" in self.context.codegen().magic_tuple()[2].split(",")

    def compare(self, symbol: str, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return (self.builder.icmp_signed if whole else self.builder.fcmp_ordered)(symbol, a, b)


Emit = Callable[[Emitter], Any]


def instruction(result: Any, kinds: tuple[Any, ...], emit: Emit) -> Any:
    return result(*kinds), lambda *call: emit(Emitter(*call))


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(define))
