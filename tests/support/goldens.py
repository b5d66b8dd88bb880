"""Comparison of a message with its golden file. Setting UPDATE_GOLDEN=1 writes the file instead."""

import os

from tests.support.paths import GOLDEN_DIRECTORY


def assert_golden(name, printed):
    expected = GOLDEN_DIRECTORY / f"{name[1]}00" / f"{name}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        expected.write_text(printed, encoding="utf-8")
    assert printed == expected.read_text(encoding="utf-8")
    assert f"[{name[:4]}]" in printed
