# run: python clp.solve({"x": list(range(500))}, "clusters 2..400")
