clusters 3
must_link("ann", "bo") weight -2
