clusters 3
features age, categry(team)
