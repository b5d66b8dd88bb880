clusters 3
for each x: count(y if team(x) = team(y)) >= 1
