# run: clp solve people.csv E703_no_probabilities.clp --confidence
clusters any within 1
