"""Geographic data: files and frames with shapes, and locations. Shapes need the extra `geo`."""
