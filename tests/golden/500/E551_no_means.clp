clusters 2
distances from "E551_no_means.csv"
