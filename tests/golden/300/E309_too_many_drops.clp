# run: python clp.solve({"a": list(range(3000)), "g": [0] * 3000}, "clusters 2\nfeatures a\ndifferent(x, y) if g(x) = g(y)", relax=True)
