# run: clp solve E261_too_many_pairs.csv.gz E264_too_many_literals.clp
clusters 3
for each x: count(y if spend(y) >= spend(x) and same(x, y)) >= 1
