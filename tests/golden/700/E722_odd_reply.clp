# run: python clp.ask("people.csv", "clusters 3", lambda a, b: "maybe")
