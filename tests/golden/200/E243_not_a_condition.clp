clusters 3
label(x, "old") if age(x)
