"""Saved models: construction, serialization and assignment of new rows."""
