# run: clp score people.csv E521_no_ids.clp E521_no_ids.csv
