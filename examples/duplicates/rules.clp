# Customer records from four systems, deduplicated from a matcher's probabilities.
clusters any
features none
scores from "scores.csv"
size <= 1 per source    # no system lists a customer twice
