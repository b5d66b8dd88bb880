clusters 2
share(x if team(x) = "red") 0.4..60%
