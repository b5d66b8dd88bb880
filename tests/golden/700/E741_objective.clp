# run: python clp.solve(__import__("scipy.sparse").sparse.eye_array(300), "minimize diameter", k=2)
