# run: clp solve people.csv E805_option.clp --scheduler local --relax
clusters 2
