# run: clp solve people.csv E289_count_with_linkage.clp --method ward
minimize clusters
