"""The maths' primitives as LLVM vector code, with two more that only the CPU driver needs."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ..maths import primitives
from ..tables import LANES, Voxel

FLOAT = ir.FloatType()
INT = ir.IntType(32)
BYTE_POINTER = ir.IntType(8).as_pointer()
VECTOR = ir.VectorType(FLOAT, LANES)
CACHE_LINE = 16  # floats


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


lanes = LanesType()


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(VECTOR, ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT(lane))
    return vector


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointer_type: Any) -> Any:
    """Where (table, row, column) lies in a table of voxels."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    column = context.cast(builder, arguments[2], signature.args[2], types.intp)
    offset = builder.add(builder.mul(row, row.type(Voxel.COLUMNS)), column)
    return builder.bitcast(builder.gep(data, [offset]), pointer_type)


@intrinsic
def pack(_: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _vector(builder, cgutils.unpack_tuple(builder, arguments[0]))

    return (lanes(values), emit) if values == types.UniTuple(types.float32, LANES) else None


@intrinsic
def total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(FLOAT, [FLOAT, VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [FLOAT(0), arguments[0]], fastmath=["fast"])

    return types.float32(value), emit


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, VECTOR.as_pointer()), align=4)

    return lanes(table, row, column), emit


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments, VECTOR.as_pointer()), align=4)

    return types.none(table, row, column, value), emit


def accumulate(table: Any, row: Any, column: int, value: Any) -> None:
    store(table, row, column, load(table, row, column) + value)  # threads may race; a rare lost term does no harm


@intrinsic
def prefetch(_: Any, table: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, INT, INT, INT])
        fetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = _address(context, builder, signature, arguments, BYTE_POINTER)
        builder.call(fetch, [address, INT(0), INT(3), INT(1)])  # for reading, into every level of the data cache

    return types.none(table, row, column), emit


@intrinsic
def claim(_: Any, counter: Any, amount: Any) -> Any:
    """Add to `counter[0]` atomically, and return what it held."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", data, arguments[1], "monotonic")

    return types.int64(counter, types.int64), emit


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    """Overload an operator for lanes on its left, and lanes or a float on its right."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            other = arguments[1] if right == lanes else _vector(builder, [arguments[1]] * LANES)
            return getattr(builder, instruction)(arguments[0], other, flags=["fast"])

        return lanes(left, right), emit

    @overload(symbol, jit_options={"forceinline": True, "_nrt": False})
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's signature, which has no types
        return (lambda left, right: apply(left, right)) if left == lanes and right in (lanes, types.float32) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")

INTRINSICS: dict[Callable[..., Any], Any] = {
    primitives.pack: pack,
    primitives.total: total,
    primitives.load: load,
    primitives.store: store,
}
