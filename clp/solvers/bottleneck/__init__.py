"""The diameter and split objectives."""
