# run: clp ask people.csv E721_not_links.clp -o ages.csv
clusters 3
