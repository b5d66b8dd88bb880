# run: clp solve E463_long_cell.csv.gz E463_long_cell.clp --method search --quiet -o clusters.xlsx
clusters 2
