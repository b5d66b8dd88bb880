# run: clp ask people.csv E724_unknown_kind.clp --kind labels
