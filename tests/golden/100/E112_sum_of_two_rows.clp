clusters 2
sum(age(x) - age(y)) <= 3
