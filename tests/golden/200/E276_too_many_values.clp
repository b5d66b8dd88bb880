# run: python clp.solve({"x": range(5000), "g": range(5000)}, "clusters 2\nsize <= 2 per g")
