clusters 3
seed "young": "ann"
not label(x, "yuong") if age(x) > 40
