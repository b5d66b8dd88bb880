# run: python clp.refine({"x": [1, 2, 9]}, "clusters 2\nmust_link(0, 1)", [0, 0, 1], split=0)
