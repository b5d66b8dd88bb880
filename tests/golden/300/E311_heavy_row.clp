clusters 12
sum(income(x) if not missing(income(x))) <= 62000
