clusters 2
clusters(x if household(x) = "h1") <= 1
must_link("bo", "cy")
cannot_link("ann", "cy")
size >= 2
