clusters 3
include "E111_include_cycle.clp"
