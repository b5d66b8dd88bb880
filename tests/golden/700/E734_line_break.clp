# run: python clp.refine({"id": ["a\nb", "c"], "x": [1, 2]}, "clusters 2", [0, 1], keep=0)
