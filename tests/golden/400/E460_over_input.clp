# run: clp solve people.csv E460_over_input.clp --method search -o people.csv
clusters 2
