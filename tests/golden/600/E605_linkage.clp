# run: clp tree people.csv E605_linkage.clp --linkage wards
