# run: clp ask people.csv W726_too_many_names.clp --kind label -o W726_labels.csv --truth ages.csv
clusters 2
features age
