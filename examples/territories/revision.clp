# The same rules, changing as few districts of last year's plan as possible.
include "rules.clp"
previous from "last_year.csv" weight 20
