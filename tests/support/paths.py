"""Locations in the repository that tests read."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
GOLDEN_DIRECTORY = REPOSITORY_ROOT / "tests/golden"
MODELS_DIRECTORY = REPOSITORY_ROOT / "tests/models"
PEOPLE_CSV = GOLDEN_DIRECTORY / "data/people.csv"
