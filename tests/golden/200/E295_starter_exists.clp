# run: clp init people.csv -o E295_starter_exists.clp
