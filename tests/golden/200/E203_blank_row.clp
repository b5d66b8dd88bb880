clusters 3
must_link from "E203_blank_row.csv"
