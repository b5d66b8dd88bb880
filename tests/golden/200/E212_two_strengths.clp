clusters 3
links from "E212_two_strengths.csv"
