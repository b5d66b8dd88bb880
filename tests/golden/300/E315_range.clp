clusters 2..3
size 5..5
