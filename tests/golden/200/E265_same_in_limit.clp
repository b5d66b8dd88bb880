clusters 3
count(x if same(x, "ann")) <= 3
