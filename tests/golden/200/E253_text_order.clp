clusters 3
label(x, "vip") if team(x) >= "red"
