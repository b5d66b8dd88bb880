clusters 3
scores from "E215_probability.csv"
