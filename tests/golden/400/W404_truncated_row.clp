# run: clp solve W404_truncated_row.csv W404_truncated_row.clp --method search
clusters 2
