# run: clp predict W760_rule_left_out.json W761_far.csv
