# run: python clp.ask("people.csv", "clusters 3")
