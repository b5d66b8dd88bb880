clusters 3
cannot_link("ann", "bo")
cannot_link("bo", "cy")
cannot_link("cy", "di")
cannot_link("di", "ed")
cannot_link("ed", "ann")
different(x, y) if id(x) = "lu" and id(y) in ("ann", "bo", "cy", "di", "ed")
