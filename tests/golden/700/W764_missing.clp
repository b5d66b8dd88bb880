# run: clp predict people_model.json W764_missing.csv
