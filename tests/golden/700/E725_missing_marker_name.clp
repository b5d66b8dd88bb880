# run: python clp.ask("people.csv", "clusters 3", lambda row: "N/A", kind="label")
