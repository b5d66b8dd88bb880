clusters 3
links from "E204_no_link_column.csv"
