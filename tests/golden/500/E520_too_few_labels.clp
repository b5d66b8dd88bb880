# run: clp score people.csv E520_too_few_labels.clp E520_too_few_labels.csv
