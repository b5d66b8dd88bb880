clusters any
features none
define same_first(x, y) if jaro_winkler(given_name(x), given_name(y)) >= 0.85
define same_last(x, y) if jaro_winkler(surname(x), surname(y)) >= 0.85
define same_street(x, y) if jaro_winkler(address_1(x), address_1(y)) >= 0.9
same(x, y) if soc_sec_id(x) = soc_sec_id(y)  soft per pair
same(x, y) if date_of_birth(x) = date_of_birth(y)
    and (same_first(x, y) or same_last(x, y) or same_street(x, y))  soft per pair
same(x, y) if (postcode(x) = postcode(y) or suburb(x) = suburb(y))
    and (same_first(x, y) and same_last(x, y) or same_street(x, y))  soft per pair
