# run: clp predict people.csv people_model.json
