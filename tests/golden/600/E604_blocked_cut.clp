# run: python clp.tree("people.csv", cannot_link=[(0, 1), (1, 2), (0, 2)]).cut(2)
