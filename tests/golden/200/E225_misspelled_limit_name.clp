clusters 3
seed "young": "ann"
size <= 4 in "yuong"
