clusters 3
same(x, y) if household(x) = household(y)
must_link("bo", "cy")
cannot_link("ann", "di")
