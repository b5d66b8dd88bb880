# run: clp refine people.csv E666_finer.clp ages.csv --finer
clusters any
features none
