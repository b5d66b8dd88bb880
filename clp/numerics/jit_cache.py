"""The on-disk cache of compiled kernels: one immutable, checksummed file per kernel and signature."""

import contextlib
import hashlib
import importlib.machinery
import logging
import pickle
import uuid
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import event
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from clp.numerics.cpu_level import get_cpu_target
from clp.numerics.jit_digest import compute_kernel_digest
from clp.runtime.clock import DEADLINE_CLOCK

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_WHEEL_DIRECTORY = _PACKAGE_DIRECTORY / "kernels"  # written only by the build back end
_LOGGER = logging.getLogger("clp")
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_CODE_GENERATION_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT")


def list_cache_directories() -> list[Path]:
    """Return the directories that may hold entries. All are read; the first writable one is written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR) / "clp"]
    return [_PACKAGE_DIRECTORY / "__pycache__", Path(user_cache_dir("numba", appauthor=False)) / "clp"]


class KernelCache(NullCache):
    """Replaces numba's cache, whose mutable index can pair a signature with stale or foreign machine code.

    An entry's file name is a hash of all inputs to the compilation, so an entry is never outdated and concurrent
    writers produce equivalent files. A damaged or unwritable entry costs a recompilation, never the result.
    """

    def __init__(self, function: FunctionType, compiler_digest: str) -> None:
        """`compiler_digest` identifies the options and compiler extensions that `function` is compiled with."""
        self._function = function
        self._compiler_digest = compiler_digest

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled function for the argument types `sig`, or None if there is no intact entry."""
        file_name = self._build_file_name(sig)
        for directory in (_WHEEL_DIRECTORY, *list_cache_directories()):
            try:
                content = (directory / file_name).read_bytes()
            except OSError:
                continue
            checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
            if checksum == _compute_checksum(file_name, payload):
                shared_libraries, compile_result = pickle.loads(payload)
                codegen = target_context.codegen()
                for symbol, library in shared_libraries.items():
                    if not codegen._engine.is_symbol_defined(symbol):
                        codegen.unserialize_library(library)
                # Without `target_context.refresh()`, which imports numba's whole compiler and SciPy's BLAS.
                return CompileResult._rebuild(target_context, *compile_result)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store the compile result `cres` atomically in the first writable cache directory, if there is one."""
        callees = dict.fromkeys(cres.library.iterate_shared_libraries())
        if any(library.has_dynamic_globals for library in (cres.library, *callees)):
            return  # addresses in the code are valid in this process only
        file_name = self._build_file_name(sig)
        libraries = {library.list_exported_symbols()[0]: library.serialize_using_object_code() for library in callees}
        payload = dumps((libraries, cres._reduce()))
        content = _compute_checksum(file_name, payload) + payload
        for directory in list_cache_directories():
            with contextlib.suppress(OSError):
                _write_atomically(directory / file_name, content)
                return

    def _build_file_name(self, argument_types: Any) -> str:
        python_abi = importlib.machinery.EXTENSION_SUFFIXES[0]
        versions = (python_abi, numba.__version__, llvmlite.__version__, np.__version__.split(".")[:2])
        settings = [getattr(numba.config, name) for name in _CODE_GENERATION_SETTINGS]
        environment = (versions, settings, self._compiler_digest, tuple(get_cpu_target()))
        digest = compute_kernel_digest(self._function, argument_types, environment)
        return f"{self._function.__name__}-{digest[:32]}.kernel"


class _CompilationListener(event.Listener):
    """Logs each compilation of a kernel, and stops the deadline clock for its duration."""

    def on_start(self, compilation: Any) -> None:
        if self._is_kernel(compilation):
            DEADLINE_CLOCK.begin_pause()
            function = compilation.data["dispatcher"].py_func
            _LOGGER.info("compiling %s.%s for this machine", function.__module__, function.__name__)

    def on_end(self, compilation: Any) -> None:
        if self._is_kernel(compilation):
            DEADLINE_CLOCK.end_pause()

    @staticmethod
    def _is_kernel(compilation: Any) -> bool:
        return isinstance(getattr(compilation.data["dispatcher"], "_cache", None), KernelCache)


event.register("numba:compile", _CompilationListener())


def _compute_checksum(file_name: str, payload: bytes) -> bytes:
    return hashlib.sha256(file_name.encode() + payload).digest()


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
