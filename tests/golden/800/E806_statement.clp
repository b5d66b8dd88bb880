# run: clp solve people.csv E806_statement.clp --scheduler local
clusters 2
mean(income) <= 90000
