clusters 2
size 42%..49%
