# run: clp solve W220_minus_one.csv W220_minus_one.clp --method search --quiet
clusters 2
seeds from known
