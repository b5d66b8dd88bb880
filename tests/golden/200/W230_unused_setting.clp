# run: clp solve people.csv W230_unused_setting.clp --method search --quiet
clusters 2
minimize medoids
distances from "W230_unused_setting.csv"
scale none
