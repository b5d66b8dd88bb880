# run: clp solve people.csv E601_soft_minimum.clp --method ward
clusters 2
size >= 5 soft
