clusters 2
size 8..4
