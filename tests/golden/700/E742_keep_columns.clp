# run: python clp.solve(__import__("scipy.sparse").sparse.eye_array(3), k=2, method="search").to_frame(keep_columns=True)
