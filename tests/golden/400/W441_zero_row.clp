# run: clp solve W441_zero_row.csv W441_zero_row.clp --method search --quiet
clusters 2
distance cosine
