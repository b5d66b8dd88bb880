# run: python clp.solve(__import__("scipy.sparse").sparse.csr_array([[1, 0], [0, float("nan")]]), k=2)
