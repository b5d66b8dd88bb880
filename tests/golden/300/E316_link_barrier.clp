clusters 5
connected by abs(age(x) - age(y)) < 4
must_link("gus", "flo")
cannot_link("gus", "ed")
