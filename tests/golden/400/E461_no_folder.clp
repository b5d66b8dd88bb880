# run: clp solve people.csv E461_no_folder.clp --method search -o nowhere/clusters.csv
clusters 2
