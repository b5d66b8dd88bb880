clusters 2
connected by abs(age(x) - age(y)) < 14
outliers 1
size >= 5
