clusters 2
share(x if team(x) = "red") <= 60
