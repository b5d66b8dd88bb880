"""Passing a named tuple between compiled functions as one pointer.

numba passes a tuple by value, seven words per array. For a tuple of many arrays, that makes every call that is not
inlined slow, and every function slow to compile. A `Reference` has the same fields, and loads each one on use.
"""

import hashlib
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import cgutils, types
from numba.core.types.containers import BaseNamedTuple
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The numba type of a pointer to a named tuple. A field that is itself a named tuple is a `Reference` too."""

    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        # The name is part of symbols, so it must distinguish the specializations of one tuple class.
        digest = hashlib.sha256(str(tuple_type).encode()).hexdigest()[:16]
        super().__init__(f"Reference({tuple_type.instance_class.__name__}, {digest})")

    @property
    def key(self) -> Any:
        return self.tuple_type


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.tuple_type).get_value_type().as_pointer())


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        if name not in reference.tuple_type.fields:
            return None
        field_type = reference.tuple_type[reference.tuple_type.fields.index(name)]
        return Reference(field_type) if isinstance(field_type, BaseNamedTuple) else field_type


@lower_getattr_generic(Reference)
def _load_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    index = reference.tuple_type.fields.index(name)
    field_pointer = cgutils.gep_inbounds(builder, pointer, 0, index)
    if isinstance(reference.tuple_type[index], BaseNamedTuple):
        return field_pointer
    value = builder.load(field_pointer)
    # The tuple is written before the kernel's body is called, and never after, so LLVM may keep fields in registers.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@intrinsic
def _create_reference(typing_context: Any, value_type: Any) -> Any:
    has_arrays = isinstance(value_type, BaseNamedTuple) and any(
        isinstance(field_type, types.Array | BaseNamedTuple) for field_type in value_type
    )

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0]) if has_arrays else arguments[0]

    return (Reference(value_type) if has_arrays else value_type)(value_type), generate_code


def _return_unchanged[Value](value: Value) -> Value:
    return value


# Converts a named tuple of arrays, and returns any other value unchanged. `jit_kernel` applies it to each argument.
create_reference = cast(Callable[[Any], Any], _return_unchanged if numba.config.DISABLE_JIT else _create_reference)
