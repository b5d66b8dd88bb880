clusters 2
features location(age)
