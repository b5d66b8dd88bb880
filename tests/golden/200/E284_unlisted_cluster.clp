clusters from "rooms.csv"
seed "nort": "ann"
