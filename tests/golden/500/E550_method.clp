# run: clp solve people.csv E550_method.clp --method exakt
clusters 2
