clusters any within 1
size balanced
must_link("ann", "bo")
