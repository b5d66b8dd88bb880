# run: clp predict people_model.json W762_new_category.csv
