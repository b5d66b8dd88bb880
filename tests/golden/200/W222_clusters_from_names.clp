# run: clp solve people.csv W222_clusters_from_names.clp --method search --quiet
seeds from team
