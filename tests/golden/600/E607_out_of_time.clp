# run: clp tree people.csv E607_out_of_time.clp --time-limit 1e-9
must_link("ann", "bo")
