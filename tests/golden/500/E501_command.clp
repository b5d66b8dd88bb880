# run: clp slove people.csv E501_command.clp
