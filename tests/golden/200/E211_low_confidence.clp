clusters 3
must_link("ann", "bo") confidence 0.3
