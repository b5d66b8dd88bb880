# run: clp check people.csv E510_out_of_time.clp --time-limit 1e-9
clusters 3
cannot_link from "E510_out_of_time.csv"
