must_link("ann", "bo")
