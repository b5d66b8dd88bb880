clusters 3
links from "E211_percent_in_table.csv"
