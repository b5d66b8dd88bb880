# run: clp score people.csv E523_unknown_row.clp E523_unknown_row.csv
