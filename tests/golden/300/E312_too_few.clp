clusters 3
count(x if age(x) > 60) >= 2
