# run: python clp.check({"a": list(range(210000)), "g": [0, 1] * 105000}, "clusters 2\nfeatures a\nsame(x, y) if g(x) = g(y)", graph="large.graphml")
