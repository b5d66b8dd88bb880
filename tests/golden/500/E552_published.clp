# run: clp solve people.csv E552_published.clp --method cop
clusters 2
minimize medoids
