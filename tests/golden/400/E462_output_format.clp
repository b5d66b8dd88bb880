# run: clp solve people.csv E462_output_format.clp --method search -o clusters.doc
clusters 2
