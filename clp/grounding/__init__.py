"""Grounding: from statements and a table to constraints on rows."""
