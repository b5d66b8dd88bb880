# run: clp why people.csv E593_unknown_row.clp anne
clusters 3
features age, income
