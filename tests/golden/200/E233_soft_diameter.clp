clusters 3
minimize diameter
must_link("ann", "bo") soft
