# run: clp ask people.csv E720_not_text.clp -o answers.parquet
clusters 3
