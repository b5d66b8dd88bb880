clusters 2
sum(age(x) if age(x) > 0) < 300
