# run: clp solve people.csv E503_time_limit.clp --time-limit -5
clusters 2
