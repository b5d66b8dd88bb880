"""Linear algebra on one thread, since sums that are split over threads differ in their last digits."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController


class _BlasThreadLimit:
    """A reference-counted context manager that limits BLAS to one thread.

    Most libraries have one limit per process, so the first of overlapping calls sets it and the last restores it.
    threadpoolctl lets only the thread that set a limit restore it, so a dedicated thread does both.
    """

    def __init__(self) -> None:
        self.reset_state()

    def reset_state(self) -> None:
        """Discard the lock and the reference count, which a forked child inherits from threads that it lacks."""
        self._lock = threading.Lock()
        self._reference_count = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._reference_count:
                self._libraries = ThreadpoolController().select(user_api="blas")
                self._executor = ThreadPoolExecutor(1)
                self._limit = self._executor.submit(lambda: self._libraries.limit(limits=1).__enter__()).result()
            self._reference_count += 1
        try:
            with self._libraries.limit(limits=1):  # for the libraries that keep a limit per thread
                yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    self._executor.submit(self._limit.__exit__, None, None, None)
                    self._executor.shutdown()


limit_blas_threads = _BlasThreadLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=limit_blas_threads.reset_state)
