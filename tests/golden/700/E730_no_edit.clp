# run: clp refine people.csv E730_no_edit.clp ages.csv
clusters 3
