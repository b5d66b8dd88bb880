# run: clp predict E761_cut_short.json people.csv
