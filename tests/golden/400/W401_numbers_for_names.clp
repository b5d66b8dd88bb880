# run: clp solve W401_numbers_for_names.csv W401_numbers_for_names.clp --method search --quiet
clusters 2
