clusters 2
count(team) <= 3
