# run: clp solve E426_repeated_id.csv E426_repeated_id.clp --method search
clusters 2
