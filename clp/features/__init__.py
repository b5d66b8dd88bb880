"""Conversion of table columns into scaled feature vectors."""
