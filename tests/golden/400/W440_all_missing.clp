# run: clp solve W440_all_missing.csv W440_all_missing.clp --method search --quiet
clusters 2
