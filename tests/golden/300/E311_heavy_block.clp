clusters 4
same(x, y) if team(x) = team(y)
sum(income(x) if not missing(income(x))) <= 150000
