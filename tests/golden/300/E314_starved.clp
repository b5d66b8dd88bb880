clusters 3
seed "old": "ida"
not label(x, "old") if age(x) < 60
size >= 5 in "old"
