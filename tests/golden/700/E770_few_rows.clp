# run: python clp.ConstrainedKMeans().fit([[0], [1]])
