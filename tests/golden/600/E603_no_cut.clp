# run: clp tree people.csv E603_no_cut.clp --clusters clusters.csv
