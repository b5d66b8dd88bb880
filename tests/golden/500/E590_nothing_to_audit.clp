# run: clp audit people.csv E590_nothing_to_audit.clp
clusters 3
features age, income
