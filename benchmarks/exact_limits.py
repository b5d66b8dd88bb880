"""Count the statuses and faults of hard limits on columns up to 1e15, against brute force in exact fractions."""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.exact_limits import FAULTS, VARIANTS, run_instance


def main(instance_count: int = 200) -> None:
    columns = ("optimal", "feasible", "infeasible", "unknown", *FAULTS)
    print("| variant |", " | ".join(columns), "|")
    with TemporaryDirectory() as directory:
        for variant in VARIANTS:
            counts = Counter(
                outcome for seed in range(instance_count) for outcome in run_instance(seed, variant, Path(directory))
            )
            print(f"| {variant} |", " | ".join(str(counts[column]) for column in columns), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
