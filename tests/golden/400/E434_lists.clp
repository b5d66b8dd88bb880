# run: clp solve E434_lists.parquet E434_lists.clp --method search
clusters 2
