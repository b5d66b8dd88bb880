# run: clp solve E432_day_or_month.csv E432_day_or_month.clp --method search
clusters 2
