"""One test per private numba attribute that clp sets or overrides."""

from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.codegen import JITCodeLibrary

from clp.numerics import jit, jit_internals, jit_libraries
from clp.numerics.compile_listener import watch_first_compilation
from clp.numerics.jit_digest import compute_source_digest

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="needs the compiler")


def double_value(value):
    return 2 * value


class Buffers(NamedTuple):
    values: np.ndarray
    factor: float


def scale_first_value(buffers):
    return buffers.values[0] * buffers.factor


def get_library(dispatcher):
    (compile_result,) = dispatcher.overloads.values()
    return compile_result.library


@pytest.fixture(scope="module")
def callee():
    """Return a kernel that has been called only by another compiled function."""
    kernel = jit.jit_kernel(double_value)
    assert numba.njit(lambda value: kernel(value) + 1)(3) == 7
    return kernel


def test_numba_type_redirects_callers_to_the_body(callee):
    assert not callee.overloads
    assert isinstance(get_library(callee._body), jit_libraries.SharedLibrary)


@pytest.mark.parametrize(
    ("hook", "caller"),
    [
        ("_optimize_final_module", "finalize"),
        ("_finalize_final_module", "finalize"),
        ("_get_module_for_linking", "finalize"),
        ("_optimize_functions", "add_llvm_module"),
    ],
)
def test_numba_calls_overridden_hook(hook, caller):
    assert hook in getattr(JITCodeLibrary, caller).__code__.co_names


def test_link_only_function_is_assembled_in_its_caller_and_a_shared_one_is_not(callee):
    link_only = jit.jit_internal(double_value)
    caller = jit.jit_shared(lambda value: link_only(value) + callee(value))
    assert numba.njit(lambda value: caller(value))(3) == 12
    assert not list(get_library(link_only)._final_module.functions)
    assert list(get_library(caller).iterate_shared_libraries()) == [get_library(callee._body)]
    declarations = [
        function.name for function in get_library(caller)._final_module.functions if function.is_declaration
    ]
    assert get_library(callee._body).list_exported_symbols()[0] in declarations


def test_specializations_of_one_tuple_class_have_distinct_references(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel = jit.jit_kernel(scale_first_value)
    assert [kernel(Buffers(np.full(1, 3, dtype), 0.5)) for dtype in (np.float32, np.int64)] == [1.5, 1.5]
    assert len({str(reference) for (reference,) in kernel._body.signatures}) == 2


def test_nrt_option_forbids_allocation():
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**jit_internals.NO_RUNTIME_OPTIONS)(lambda: np.empty(1).size)()


def test_cache_attribute_is_consulted_before_compiling(monkeypatch):
    def raise_lookup_error(*_):
        raise LookupError("cache consulted")

    kernel = jit.jit_kernel(double_value)
    monkeypatch.setattr(kernel._cache, "load_overload", raise_lookup_error)
    with pytest.raises(LookupError, match="cache consulted"):
        kernel(1)


@pytest.mark.parametrize("module", [jit, jit_internals, jit_libraries])
def test_cache_key_covers_compiler_source(callee, module):
    assert compute_source_digest(module.__file__) in callee._cache._compiler_digest


def test_compilation_callback_fires_once():
    calls = []
    with watch_first_compilation(lambda: calls.append(True)):
        numba.njit(double_value)(1)
        numba.njit(double_value)(1.0)
    assert calls == [True]
