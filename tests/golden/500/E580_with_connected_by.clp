# run: clp solve people.csv E580_with_connected_by.clp --method cop
clusters 2
connected by abs(age(x) - age(y)) < 30
