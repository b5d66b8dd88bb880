# run: clp solve people.csv E665_save.clp --save model.json
clusters 2
maximize variance
