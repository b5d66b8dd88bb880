clusters 3
distance auto
must_link("ann", "bo")
