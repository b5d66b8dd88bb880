"""Write this folder's synthetic tables: bird calls of four kinds, and three simulated listeners' answers."""

from pathlib import Path

import numpy as np
import polars as pl

CALLS, QUESTIONS = 200, 400
KINDS = {"trill": (5.2, 1.3, 13), "whistle": (3.9, 1.1, 7), "chirp": (5.0, 0.6, 9), "buzz": (3.7, 0.8, 13)}
SPREAD = (0.55, 0.22, 1.9)
ERROR_RATES = {"w1": 0.03, "w2": 0.08, "w3": 0.35}

folder, rng = Path(__file__).parent, np.random.default_rng(1)
kinds = rng.integers(len(KINDS), size=CALLS)
measured = np.abs(np.array(list(KINDS.values()))[kinds] + SPREAD * rng.normal(size=(CALLS, 3))).round(2)
ids = np.array([f"call{number}" for number in range(1, CALLS + 1)])
columns = dict(zip(("pitch_khz", "seconds", "notes_per_second"), measured.T, strict=True))
pl.DataFrame({"id": ids, **columns}).write_csv(folder / "data.csv")
pl.DataFrame({"id": ids, "truth": np.array(list(KINDS))[kinds]}).write_csv(folder / "truth.csv")
for listener, rate in ERROR_RATES.items():
    first, second = np.array([rng.choice(CALLS, 2, replace=False) for _ in range(QUESTIONS)]).T
    same = (kinds[first] == kinds[second]) != (rng.random(QUESTIONS) < rate)
    answers = {"a": ids[first], "b": ids[second], "link": np.where(same, "must", "cannot")}
    pl.DataFrame(answers).write_csv(folder / f"{listener}.csv")
