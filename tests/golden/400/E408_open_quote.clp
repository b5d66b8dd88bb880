# run: clp solve E408_open_quote.csv E408_open_quote.clp --method search
clusters 2
