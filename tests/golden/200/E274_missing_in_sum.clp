clusters 2
sum(income) <= 400000
