clusters 3
links from "E202_unknown_row_in_table.csv"
