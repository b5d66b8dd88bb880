# run: clp solve E261_too_many_pairs.csv.gz E261_too_many_pairs.clp
clusters 3
same(x, y) if abs(spend(x) - spend(y)) < 50 soft
