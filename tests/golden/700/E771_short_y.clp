# run: python clp.ConstrainedKMeans(2).fit([[0], [1], [2]], [0, -1])
