"""Feedback on a clustering: active learning (`clp ask`) and cluster edits (`clp refine`)."""
