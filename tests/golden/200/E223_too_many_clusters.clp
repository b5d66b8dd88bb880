clusters 13
