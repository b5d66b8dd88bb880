# run: clp solve E431_decimal_mark.csv E431_decimal_mark.clp --method search
clusters 2
