clusters 3
different(x, y) if team(x) = team(y) and team(x) = "red"
