# run: clp ask people.csv E723_unknown_strategy.clp --strategy explor
clusters 3
