# run: clp why people.csv E594_same_row.clp ann ann
clusters 3
features age, income
