"""Process settings for the test run."""

import gc
import os


def pytest_configure(config):
    # Idle BLAS and OpenMP threads spin, which slows the other xdist workers. They inherit this environment.
    os.environ.update(OPENBLAS_THREAD_TIMEOUT="4", OMP_WAIT_POLICY="passive")
    gc.set_threshold(200_000)  # as the command does


def pytest_collection_finish(session):
    gc.freeze()  # the imported modules, which every later collection would scan
