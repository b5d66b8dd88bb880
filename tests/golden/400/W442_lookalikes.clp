# run: clp solve W442_lookalikes.csv W442_lookalikes.clp --method search --quiet
clusters 2
features x, category(region)
