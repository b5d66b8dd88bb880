clusters 3
same(x, y) if household(x) = household(y)
seed "old": "ida"
label(x, "poor") if income(x) < 40000 and age(x) > 60
