clusters 2
sum(team) <= 3
