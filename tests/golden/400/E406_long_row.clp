# run: clp solve E406_long_row.csv E406_long_row.clp --method search
clusters 2
