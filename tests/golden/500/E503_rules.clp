# run: python clp.solve('people.csv', 3)
