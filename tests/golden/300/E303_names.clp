clusters 2
seed "young": "ann"
seed "middle": "ed"
seed "old": "ida"
