# run: clp solve W442_lookalikes.csv E446_similar_levels.clp --method search
clusters 2
