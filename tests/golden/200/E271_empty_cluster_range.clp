clusters 5..2
