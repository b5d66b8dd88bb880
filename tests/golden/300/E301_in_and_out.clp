clusters 3
seed "young": "ann"
same(x, y) if household(x) = household(y)
not label(x, "young") if age(x) > 24
