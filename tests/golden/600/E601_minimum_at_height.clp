# run: clp tree people.csv E601_minimum_at_height.clp --height 1.5
size >= 2
