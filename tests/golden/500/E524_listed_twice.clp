# run: clp score people.csv E524_listed_twice.clp E524_listed_twice.csv
