clusters 3
label(x, "vip") if age(x) > 50%
