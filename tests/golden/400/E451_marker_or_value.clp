# run: clp solve E451_marker_or_value.csv E451_marker_or_value.clp --method search
clusters 2
same(x, y) if country(x) = country(y)
