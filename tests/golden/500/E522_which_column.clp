# run: clp score people.csv E522_which_column.clp E522_which_column.csv
