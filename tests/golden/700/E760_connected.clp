# run: clp solve people.csv E760_connected.clp --save connected.json
clusters 2
connected by abs(age(x) - age(y)) < 30
