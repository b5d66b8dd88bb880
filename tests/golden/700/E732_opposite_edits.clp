# run: clp refine people.csv E732_opposite_edits.clp ages.csv --finer --coarser
clusters 3
