clusters 3
order team: "red", "blue", "green"
label(x, "vip") if team(x) >= "gren"
