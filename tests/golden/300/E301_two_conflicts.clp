clusters 3
must_link("ann", "bo")
cannot_link("ann", "bo")
different(x, y) if abs(age(x) - age(y)) < 4 and age(x) > 60
must_link("ida", "jo")
