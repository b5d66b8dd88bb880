# run: clp solve E500_swapped.clp people.csv
