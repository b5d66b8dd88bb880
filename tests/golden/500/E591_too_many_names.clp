# run: clp audit people.csv E591_too_many_names.clp
clusters 2
features age, income
seed "young": "ann"
seed "middle": "ed"
seed "old": "jo"
