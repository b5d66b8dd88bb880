clusters 3
links from "E214_misspelled_column.csv"
