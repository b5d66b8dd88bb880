# run: python clp.solve("people.csv", "clusters 2", seeds=["a", "b"])
