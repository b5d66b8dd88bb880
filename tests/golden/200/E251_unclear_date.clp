clusters 3
label(x, "new") if joined(x) > "01/02/2020"
