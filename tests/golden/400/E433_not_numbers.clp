clusters 2
features location(team, age)
