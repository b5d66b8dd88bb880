# run: clp solve people.csv E581_outliers.clp --method pck
clusters 2
outliers 1
