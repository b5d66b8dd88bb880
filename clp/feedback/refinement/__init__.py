"""Conversion of cluster edits into statements (`clp refine`)."""
