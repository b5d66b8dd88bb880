# run: clp solve people.csv W201_blank_link.clp --method search --quiet
clusters 3
links from "W201_blank_link.csv"
