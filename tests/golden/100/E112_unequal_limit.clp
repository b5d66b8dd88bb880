clusters 3
sum(age) != 5
