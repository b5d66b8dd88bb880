"""A vector of `WIDTH` floats as a value inside kernels (see `jit.py`).

numba's own vectoriser pays off on long loops. The search's loops run over the clusters, which are few, and
keeping their distances in registers is several times faster. LLVM splits a vector to fit the processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SIMD_WIDTH = 16


class SimdVector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"clp.Vector({dtype})")


@register_model(SimdVector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), SIMD_WIDTH))


def _build_shuffle_mask(indices: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), SIMD_WIDTH), indices)


def _broadcast_operand(context: Any, builder: Any, value: Any, operand_type: Any, vector: SimdVector) -> Any:
    """Return a vector unchanged, or broadcast a scalar to every lane."""
    if isinstance(operand_type, SimdVector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, operand_type, vector.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, _build_shuffle_mask([0] * SIMD_WIDTH))


def _compute_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(SimdVector(array.dtype)).as_pointer())


def _select_minimum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


@intrinsic
def load_vector(typing: Any, array: Any, offset: Any) -> Any:
    """Load a vector at a flat offset of a contiguous array, without bounds checks."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_compute_address(context, builder, signature, arguments), align=4)

    return SimdVector(array.dtype)(array, offset), generate_code


@intrinsic
def store_vector(typing: Any, array: Any, offset: Any, values: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        widened = _broadcast_operand(context, builder, arguments[2], values, SimdVector(array.dtype))
        builder.store(widened, _compute_address(context, builder, signature, arguments), align=4)

    return types.void(array, offset, values), generate_code


@intrinsic
def broadcast_scalar(typing: Any, array: Any, number: Any) -> Any:
    """A vector of the array's type with `number` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast_operand(context, builder, arguments[1], number, signature.return_type)

    return SimdVector(array.dtype)(array, number), generate_code


@intrinsic
def compute_elementwise_minimum(typing: Any, vector: Any, other: Any) -> Any:
    """Apply the operation elementwise."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _select_minimum(builder, arguments[0], _broadcast_operand(context, builder, arguments[1], other, vector))

    return vector(vector, other), generate_code


@intrinsic
def select_where_less(typing: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    """Return `if_less`, a vector or a number, in the lanes where `left < right`, and `otherwise` in the others."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        selected = _broadcast_operand(context, builder, arguments[2], if_less, otherwise)
        return builder.select(builder.fcmp_ordered("<", arguments[0], arguments[1]), selected, arguments[3])

    return otherwise(left, right, if_less, otherwise), generate_code


@intrinsic
def reduce_minimum(typing: Any, vector: Any) -> Any:
    """Return the minimum over all lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, half = arguments[0], SIMD_WIDTH // 2
        while half:
            upper = _build_shuffle_mask([half + lane % half for lane in range(SIMD_WIDTH)])
            values = _select_minimum(builder, values, builder.shuffle_vector(values, values, upper))
            half //= 2
        return builder.extract_element(values, ir.IntType(32)(0))

    return vector.dtype(vector), generate_code


@intrinsic
def compare_less_equal(typing: Any, vector: Any, limit: Any) -> Any:
    """Return a bit mask of each lane that does not exceed `limit`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        within = builder.fcmp_ordered(
            "<=", arguments[0], _broadcast_operand(context, builder, arguments[1], limit, vector)
        )
        return builder.zext(builder.bitcast(within, ir.IntType(SIMD_WIDTH)), ir.IntType(64))

    return types.int64(vector, limit), generate_code


@intrinsic
def count_trailing_zeros(typing: Any, bits: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate_code


def _define_operator(operation: Any, instruction: str) -> None:
    """Let a vector be the left side of `operation`, with a vector or a number on the right."""

    @type_callable(operation)
    def infer_result_type(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, SimdVector) else None

    @lower_builtin(operation, SimdVector, types.Any)
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        right = _broadcast_operand(context, builder, arguments[1], signature.args[1], signature.return_type)
        return getattr(builder, instruction)(arguments[0], right, flags=("contract",))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
