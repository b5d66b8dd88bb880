# run: clp predict people_model.json E764_no_cluster.csv
