"""A hash of everything that determines a kernel's machine code."""

import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_VERSIONED_PACKAGES = sys.stdlib_module_names | {"numba", "numpy"}


def compute_kernel_digest(function: FunctionType, argument_types: Any, environment: object) -> str:
    """Return a hexadecimal digest that changes whenever compiling `function` could give different code.

    It covers the bytecode of `function` and of every compiled function that it reaches, in any module; the values
    of the global constants that they read; the numba types `argument_types`; and the `repr` of `environment`, which
    holds the library versions, the compiler options and the CPU. Comments and line numbers do not affect it.
    """
    digest = hashlib.sha256(repr((environment, [_describe_type(type_) for type_ in argument_types])).encode())
    reachable = [function]
    for current in reachable:
        description, callees = _describe_function(current)
        digest.update(description)
        reachable += [callee for callee in callees if callee not in reachable]
    return digest.hexdigest()


@functools.cache
def compute_source_digest(path: str) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _describe_type(numba_type: Any) -> object:
    """Describe an argument type. numba's name for a named tuple omits the field names, which fix its layout."""
    member_types = [_describe_type(member) for member in getattr(numba_type, "types", ())]
    tuple_class = getattr(numba_type, "instance_class", None)
    return str(numba_type), tuple_class and _describe_value(tuple_class, (), []), member_types


@functools.cache
def _describe_function(function: FunctionType) -> tuple[bytes, tuple[FunctionType, ...]]:
    """Return a description of the code and constants of `function`, and the compiled functions that it refers to."""
    callees: list[FunctionType] = []
    parts: list[object] = [function.__module__, function.__qualname__, function.__defaults__]
    for cell in function.__closure__ or ():
        parts.append(_describe_value(cell.cell_contents, function.__code__.co_names, callees))
    code_objects = [function.__code__]
    for code in code_objects:
        constants = code.co_consts[1:] if code.co_flags & inspect.CO_HAS_DOCSTRING else code.co_consts
        code_objects += [constant for constant in constants if isinstance(constant, CodeType)]
        literals = [_sort_if_set(constant) for constant in constants if not isinstance(constant, CodeType)]
        parts += [code.co_code, code.co_argcount, code.co_names, literals]
        for name in _iterate_global_names(code):
            parts.append(_describe_value(function.__globals__.get(name), code.co_names, callees))
    return repr(parts).encode(), tuple(dict.fromkeys(callees))


def _iterate_global_names(code: CodeType) -> Iterator[str]:
    """Yield the name of each global that `code` loads. `dis.get_instructions` is too slow for start-up."""
    bytecode, prefix = code.co_code, 0
    for opcode, argument in zip(bytecode[::2], bytecode[1::2], strict=True):
        if opcode == _LOAD_GLOBAL:
            yield code.co_names[(prefix | argument) >> 1]
        prefix = (prefix | argument) << 8 if opcode == dis.EXTENDED_ARG else 0


def _describe_value(value: Any, attribute_names: tuple[str, ...], callees: list[FunctionType]) -> object:
    """Describe a global that a kernel reads, and append the compiled functions in it to `callees`.

    Of a module, only the attributes in `attribute_names` are described.
    """
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in _VERSIONED_PACKAGES:
            return value.__name__
        attributes = vars(value)
        used_names = [name for name in attribute_names if name in attributes]
        other_names = tuple(name for name in attribute_names if name not in used_names)
        return [_describe_value(attributes[name], other_names, callees) for name in used_names]
    if hasattr(value, "py_func"):
        callees.append(value.py_func)
        options = {name: _sort_if_set(option) for name, option in value.targetoptions.items()}
        return value.py_func.__module__, value.py_func.__qualname__, options
    if hasattr(value, "_defn"):  # an intrinsic, whose code generator may use anything in its module
        return value._defn.__qualname__, compute_source_digest(inspect.getfile(value._defn))
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return type(value).__qualname__, [_describe_value(item, attribute_names, callees) for item in value]
    if hasattr(value, "__qualname__"):
        return getattr(value, "__module__", None), value.__qualname__, getattr(value, "_fields", None)
    return value


def _sort_if_set(value: object) -> object:
    """Return `value` in a form whose `repr` does not depend on the process's hash seed."""
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else value
