clusters 2
for each x if age(x) < 28: count(y if household(x) = household(y) and same(x, y)) >= 2
