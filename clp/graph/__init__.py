"""The constraint graph: rows contracted to blocks, and the constraints between blocks."""
