# run: clp predict E762_newer.json people.csv
