clusters 3
links from "E213_nan_confidence.csv"
