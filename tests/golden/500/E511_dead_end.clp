# run: clp solve people.csv E511_dead_end.clp --method cop
clusters 2
features age, income
cannot_link("ann", "kit")
cannot_link("jo", "kit")
cannot_link("bo", "lu")
cannot_link("ida", "lu")
cannot_link("cy", "gus")
cannot_link("ed", "gus")
