# run: clp solve E445_wide_category.csv.gz E445_wide_category.clp --method search
clusters 2
features category(zip)
