# run: clp solve people.json E402_foreign_format.clp --method search
clusters 2
