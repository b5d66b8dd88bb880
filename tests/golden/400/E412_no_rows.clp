# run: clp solve E412_no_rows.csv E412_no_rows.clp --method search
clusters 2
