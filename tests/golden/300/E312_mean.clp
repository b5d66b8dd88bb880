clusters 3
mean(age(x) if not missing(age(x))) <= 30
