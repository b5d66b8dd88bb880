clusters 3
size <= 3
