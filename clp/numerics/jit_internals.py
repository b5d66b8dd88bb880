"""Extensions of numba's private compiler and dispatcher interfaces. Check them on every numba upgrade."""

from typing import Any

from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from clp.numerics import jit_libraries
from clp.numerics.jit_cache import KernelCache
from clp.numerics.jit_digest import compute_source_digest


class _KernelDispatcher(CPUDispatcher):
    """Other kernels call the body directly, so the Python entry point is compiled only on demand."""

    _body: Any

    @property
    def _numba_type_(self) -> Any:
        return self._body._numba_type_


def _build_library_options(library_class: type) -> dict[str, Any]:
    """Return the options that make numba compile a function into a `library_class`."""

    class LibraryCompiler(Compiler):
        def define_pipelines(self) -> Any:
            self.state.library = library_class(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
            return super().define_pipelines()

    has_wrapper = library_class is jit_libraries.EntryLibrary
    return {"pipeline_class": LibraryCompiler, "no_cpython_wrapper": not has_wrapper}


# Without numba's runtime, passing arrays between kernels costs no reference counting, but a kernel cannot allocate.
NO_RUNTIME_OPTIONS: dict[str, Any] = {"_nrt": False}
ENTRY_OPTIONS = _build_library_options(jit_libraries.EntryLibrary)
SHARED_OPTIONS = _build_library_options(jit_libraries.SharedLibrary)
LINK_ONLY_OPTIONS = _build_library_options(jit_libraries.LinkOnlyLibrary)


def patch_kernel_dispatcher(dispatcher: Any, body: Any, options_path: str) -> None:
    """Give `dispatcher` the on-disk cache, and make other kernels call the compiled function `body` instead.

    The cache key covers the compiler extensions and the source file at `options_path`, which holds the options.
    """
    dispatcher.__class__ = _KernelDispatcher
    dispatcher._body = body
    compiler_digest = "".join(map(compute_source_digest, (options_path, __file__, jit_libraries.__file__)))
    dispatcher._cache = KernelCache(dispatcher.py_func, compiler_digest)
