clusters 3
seed "old": "ida"
size <= 6
size >= 7 in "old"
