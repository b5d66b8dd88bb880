clusters 3
label(x, "new") if joined(x) > 2021-01-01
