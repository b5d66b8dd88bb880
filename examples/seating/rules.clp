# Seat the guests of a dinner. Only the constraints count, so there are no features.
id guest
clusters 7
features none

size 7..9
count(x if child(x)) <= 3
same(x, y) if party(x) = party(y)
cannot_link from "apart.csv"
must_link from "wishes.csv" soft
