clusters 2
connected by age(x) > 30
