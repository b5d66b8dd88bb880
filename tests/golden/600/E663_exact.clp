# run: python clp.solve({"a": list(range(100))}, "clusters any within 1", method="exact")
