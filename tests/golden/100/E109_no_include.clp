clusters 3
include "absent.clp"
