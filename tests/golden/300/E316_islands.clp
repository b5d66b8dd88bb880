clusters 2
connected by abs(age(x) - age(y)) < 10
