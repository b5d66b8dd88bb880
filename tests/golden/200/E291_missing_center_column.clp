clusters from "rooms.csv"
features age
centers fixed
