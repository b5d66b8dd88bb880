# run: clp refine people.csv E735_included_count.clp ages.csv --finer -o E735_new.clp
include "included_count.clp"
