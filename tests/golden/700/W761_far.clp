# run: clp predict W761_far.json W761_far.csv
