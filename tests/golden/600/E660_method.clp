# run: clp solve people.csv E660_method.clp --method pck
clusters any within 1
