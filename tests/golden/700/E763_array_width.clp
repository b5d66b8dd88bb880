# run: python clp.predict(clp.solve([[0, 1], [5, 6]], k=2, method="search"), [1, 2])
