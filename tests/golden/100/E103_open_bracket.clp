must_link("ann", "bo"
clusters 3
