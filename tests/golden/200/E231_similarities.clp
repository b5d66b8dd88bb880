clusters 2
minimize medoids
distances from "E231_similarities.csv"
