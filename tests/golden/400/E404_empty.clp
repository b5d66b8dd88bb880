# run: clp solve E404_empty.csv E404_empty.clp --method search
clusters 2
