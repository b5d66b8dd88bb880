clusters 2
features ordinal(team, "red", "blue")
