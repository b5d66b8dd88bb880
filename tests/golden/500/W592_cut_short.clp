# run: clp audit people.csv W592_cut_short.clp --time-limit 1e-9
clusters 3
features age, income
must_link("ann", "jo")
