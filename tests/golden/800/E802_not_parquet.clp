# run: clp solve people.csv E802_not_parquet.clp --scheduler local
clusters 2
