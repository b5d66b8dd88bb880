clusters 3
label(x, "oldest") if not age(y) > age(x)
