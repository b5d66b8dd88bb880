# run: clp solve W221_no_seeds.csv W221_no_seeds.clp --method search --quiet
clusters 2
seeds from known
