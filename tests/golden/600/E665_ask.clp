# run: clp ask people.csv E665_ask.clp -o E665_answers.csv
clusters 2
maximize variance
