# run: clp ask people.csv E724_label_strategy.clp --kind label --strategy merges
