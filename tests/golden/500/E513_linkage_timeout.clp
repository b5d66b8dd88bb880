# run: clp solve people.csv E513_linkage_timeout.clp --method ward --time-limit 1e-9
clusters 3
must_link("ann", "bo")
