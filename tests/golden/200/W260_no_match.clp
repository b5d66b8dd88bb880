# run: clp solve people.csv W260_no_match.clp --method search --quiet
clusters 3
same(x, y) if age(x) = age(y)
