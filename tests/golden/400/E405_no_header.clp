# run: clp solve E405_no_header.csv E405_no_header.clp --method search
clusters 2
