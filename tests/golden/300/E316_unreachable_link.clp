clusters 4
connected by abs(age(x) - age(y)) < 10
must_link("ann", "bo")
must_link("bo", "ed")
