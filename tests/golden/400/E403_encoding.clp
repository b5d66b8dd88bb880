# run: clp solve E403_encoding.csv E403_encoding.clp --method search
clusters 2
