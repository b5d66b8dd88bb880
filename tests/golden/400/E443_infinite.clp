# run: clp solve E443_infinite.csv E443_infinite.clp --method search
clusters 2
