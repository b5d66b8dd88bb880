# run: clp solve people.csv/data.csv E401_not_a_folder.clp
clusters 2
