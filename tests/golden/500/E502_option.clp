# run: clp solve people.csv E502_option.clp --timelimit 5
