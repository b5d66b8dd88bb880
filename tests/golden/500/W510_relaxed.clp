# run: clp solve people.csv W510_relaxed.clp --method search --relax
clusters 3
features age, income
must_link("ann", "bo")
must_link("bo", "jo")
cannot_link("ann", "jo")
