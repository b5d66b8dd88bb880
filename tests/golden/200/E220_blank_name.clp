clusters 3
seed "": "ann"
