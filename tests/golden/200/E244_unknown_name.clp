clusters 3
same(x, y) if houshold(x) = household(y)
