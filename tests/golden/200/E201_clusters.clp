clusters 2.5
