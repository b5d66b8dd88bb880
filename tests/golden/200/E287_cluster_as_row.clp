clusters from "rooms.csv"
not label(x, c) if distance(x, c) > 1
