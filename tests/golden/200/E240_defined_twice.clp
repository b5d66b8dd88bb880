clusters 3
define old(x) if age(x) > 60
define old(x) if age(x) > 65
