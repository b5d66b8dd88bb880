clusters 3
define alike(x, y) if team(x) = team(y) or age(x) = age(y) or income(x) = income(y)
define very(x, y) if alike(x, y) and alike(x, y) and alike(x, y)
same(x, y) if very(x, y) and very(x, y)
