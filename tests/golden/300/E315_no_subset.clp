clusters from "rooms.csv"
minimize clusters
size = seats(cluster)
