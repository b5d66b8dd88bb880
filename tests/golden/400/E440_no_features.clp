# run: clp solve E440_no_features.csv E440_no_features.clp --method search
clusters 2
