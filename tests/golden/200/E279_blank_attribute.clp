clusters from "rooms.csv"
size <= desks(cluster)
