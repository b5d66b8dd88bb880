# run: clp solve people.csv E283_k_against_table.clp -k 3
clusters from "rooms.csv"
