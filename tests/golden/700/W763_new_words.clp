# run: clp predict people_model.json W763_new_words.csv
