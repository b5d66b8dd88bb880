# run: clp why people.csv E595_given_clusters.clp ann --clusters clusters.csv --relax
clusters 3
