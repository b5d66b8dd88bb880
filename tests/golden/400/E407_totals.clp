# run: clp solve E407_totals.csv E407_totals.clp --method search
clusters 2
