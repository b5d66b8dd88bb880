# run: python clp.ask({"x": [1, 2, 3]}, "clusters 2", truth=[None, "a", None])
