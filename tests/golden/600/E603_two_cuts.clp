# run: clp tree people.csv E603_two_cuts.clp -k 2 --height 1.5
