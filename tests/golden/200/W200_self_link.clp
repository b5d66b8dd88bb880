# run: clp solve people.csv W200_self_link.clp --method search --quiet
clusters 3
must_link("ann", "ann") soft
