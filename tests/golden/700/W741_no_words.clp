clusters 2
features text(team)
