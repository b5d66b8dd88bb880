# run: clp solve E411_repeated_column.csv E411_repeated_column.clp --method search
clusters 2
