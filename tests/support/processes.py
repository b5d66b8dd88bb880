"""Drivers that run the clp command in a subprocess."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.support.generators import Instance


def count_saved_answers_after_kill(instance: Instance, answer_count: int, kind: str = "pair") -> int:
    """Send `answer_count` answers to `clp ask`, kill it, and return the number of answers in its output file."""
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "data.npy"), instance.points)
        Path(directory, "rules.clp").write_text("clusters 10\n")
        command = [sys.executable, "-m", "clp", "ask", "data.npy", "rules.clp", "--kind", kind, "-o", "answers.csv"]
        with subprocess.Popen(
            command, cwd=directory, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            assert process.stdin and process.stderr
            print("s\nd\n" * (answer_count // 2), end="", file=process.stdin, flush=True)
            next(line for line in process.stderr if line.startswith(f"question {answer_count + 1}:"))
            process.kill()
        return len(Path(directory, "answers.csv").read_text().splitlines()) - 1
