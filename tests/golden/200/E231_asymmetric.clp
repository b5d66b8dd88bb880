# run: clp solve E231_asymmetric_rows.csv E231_asymmetric.clp
clusters 2
minimize medoids
distances from "E231_asymmetric.csv"
