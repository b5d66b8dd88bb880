"""setuptools' PEP 517 back end, extended so that a wheel contains the compiled kernels.

The setting `cpu-levels` (`pip wheel -C cpu-levels=x86-64-v3,x86-64-v4 .`) lists the levels to compile for. The default
is that of the building machine, and `none` builds a wheel without kernels. An editable install has none either.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from setuptools import build_meta

ConfigSettings = dict[str, Any] | None

build_editable = build_meta.build_editable
build_sdist = build_meta.build_sdist
prepare_metadata_for_build_editable = build_meta.prepare_metadata_for_build_editable
prepare_metadata_for_build_wheel = build_meta.prepare_metadata_for_build_wheel

_HOST_LEVEL = ""


def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    """Return clp's own dependencies, because the kernels are compiled by running it."""
    if not _list_cpu_levels(config_settings):
        return []
    return ["wheel>=0.46", *tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]["dependencies"]]


def build_wheel(wheel_directory: str, config_settings: ConfigSettings = None, metadata_directory: Any = None) -> str:
    """Build the wheel in `wheel_directory`, add the kernels as `clp/kernels`, and return its file name."""
    file_name = build_meta.build_wheel(wheel_directory, config_settings, metadata_directory)
    if cpu_levels := _list_cpu_levels(config_settings):
        with tempfile.TemporaryDirectory() as temporary_directory:
            unpack_directory, cache_directory = Path(temporary_directory, "wheel"), Path(temporary_directory, "cache")
            _run_module("wheel", "unpack", "--dest", unpack_directory, Path(wheel_directory, file_name))
            (root,) = unpack_directory.iterdir()
            for level in cpu_levels:
                _run_module("clp", "compile", cwd=root, NUMBA_CACHE_DIR=str(cache_directory), CLP_CPU_LEVEL=level)
            shutil.move(cache_directory / "clp", root / "clp" / "kernels")
            _run_module("wheel", "pack", "--dest-dir", wheel_directory, root)
    return file_name


def _list_cpu_levels(config_settings: ConfigSettings) -> list[str]:
    setting = (config_settings or {}).get("cpu-levels", _HOST_LEVEL)
    levels = setting.split(",") if isinstance(setting, str) else setting  # a repeated option is a list
    return [] if levels == ["none"] else levels


def _run_module(*arguments: str | Path, cwd: Path | None = None, **variables: str) -> None:
    """Run `python -m` with `arguments` and the environment `variables`; a package in `cwd` takes precedence."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONSAFEPATH": ""} | variables
    subprocess.run([sys.executable, "-m", *arguments], cwd=cwd, env=environment, check=True)
