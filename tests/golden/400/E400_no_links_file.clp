clusters 2
links from "nowhere/links.csv"
