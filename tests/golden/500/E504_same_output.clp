# run: clp solve people.csv E504_same_output.clp -o out.csv --json out.csv
clusters 2
