clusters 3
label(x, "red") if team(x) = red
