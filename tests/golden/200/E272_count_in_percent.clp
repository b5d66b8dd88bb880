clusters 2
count(x if team(x) = "red") <= 60%
