clusters any
features none
size <= 1 per source
define near(x, y) if abs(latitude(x) - latitude(y)) < 0.2 and abs(longitude(x) - longitude(y)) < 0.2
same(x, y) if lower(name(x)) = lower(name(y))  soft per pair
same(x, y) if jaro_winkler(lower(name(x)), lower(name(y))) >= 0.85  soft per pair
same(x, y) if near(x, y)  weight 2 per pair
