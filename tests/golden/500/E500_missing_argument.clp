# run: clp solve people.csv
