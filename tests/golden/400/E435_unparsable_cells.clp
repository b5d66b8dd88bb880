# run: clp solve E435_unparsable_cells.csv E435_unparsable_cells.clp --method search
clusters 2
