# run: clp score people.csv E525_rows_left_out.clp E525_rows_left_out.csv
