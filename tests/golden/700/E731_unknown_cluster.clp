# run: clp refine people.csv E731_unknown_cluster.clp ages.csv --keep nine
clusters 3
