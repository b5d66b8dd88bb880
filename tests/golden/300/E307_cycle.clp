clusters 2
cannot_link("ann", "bo")
cannot_link("bo", "cy")
cannot_link("cy", "di")
cannot_link("di", "ed")
cannot_link("ed", "ann")
