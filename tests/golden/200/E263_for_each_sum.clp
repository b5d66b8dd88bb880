clusters 3
for each x: sum(income) >= 1
