# run: clp tree people.csv E600_outliers.clp
clusters 2
outliers 1
