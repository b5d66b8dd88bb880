"""The decorators through which clp compiles Python with numba."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from clp.numerics.jit_internals import (
    ENTRY_OPTIONS,
    LINK_ONLY_OPTIONS,
    NO_RUNTIME_OPTIONS,
    SHARED_OPTIONS,
    patch_kernel_dispatcher,
)
from clp.numerics.references import create_reference

_OPTIONS: dict[str, Any] = NO_RUNTIME_OPTIONS | {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # full `fastmath` would remove the checks for infinity
    "no_cfunc_wrapper": True,
}
_INTERNAL_OPTIONS = _OPTIONS | LINK_ONLY_OPTIONS

# numba recompiles a callee for each literal and each integer type that it is passed; these casts prevent that.
to_int64 = cast(Callable[[Any], int], np.int64)
to_bool = cast(Callable[[Any], bool], np.bool_)


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call from Python, and cache it if a cache directory is writable.

    A kernel releases the GIL and calls only compiled functions. It cannot allocate, so Python passes every buffer.
    It receives each named tuple of arrays as a `Reference`, which has the fields but cannot be unpacked or returned.
    """
    if numba.config.DISABLE_JIT:
        return function
    body = jit_shared(function)
    dispatcher = numba.njit(**_OPTIONS, **ENTRY_OPTIONS)(_build_entry_point(function, body))
    patch_kernel_dispatcher(dispatcher, body, __file__)
    return cast(Function, dispatcher)


def jit_shared[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_internal`, but never inlined, for a long `function` that several kernels call: it compiles once."""
    return cast(Function, numba.njit(**_OPTIONS, **SHARED_OPTIONS)(function))


def jit_internal[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `function` that only kernels call. It compiles faster, but a call from Python crashes the process."""
    return cast(Function, numba.njit(**_INTERNAL_OPTIONS)(function))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_internal`, but inlined by LLVM, for inner loops where passing many arrays would dominate the cost."""
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL_OPTIONS)(function))


def jit_inline_ir[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` in numba's IR, which is the only way for a compiled function to return a view."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def _build_entry_point(function: Any, body: Any) -> Any:
    """Return a function with the name and parameters of `function` that passes references to the compiled `body`."""
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    arguments = ", ".join(f"create_reference({parameter})" for parameter in parameters)
    namespace = {"__name__": function.__module__, "kernel_body": body, "create_reference": create_reference}
    exec(f"def {function.__name__}({', '.join(parameters)}): return kernel_body({arguments})", namespace)
    entry_point = namespace[function.__name__]
    entry_point.__defaults__ = function.__defaults__
    entry_point.__qualname__ += ".entry_point"  # its symbol must differ from that of `body`
    return entry_point
