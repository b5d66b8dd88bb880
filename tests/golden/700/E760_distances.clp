# run: clp solve people.csv E760_distances.clp --save model.json
clusters 2
minimize medoids
distances from "E760_distances.csv"
