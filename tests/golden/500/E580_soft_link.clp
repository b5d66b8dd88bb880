# run: clp solve people.csv E580_soft_link.clp --method cop
clusters 2
must_link("ann", "bo") soft
