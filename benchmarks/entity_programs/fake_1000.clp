clusters any
features none
define same_first(x, y) if jaro_winkler(first_name(x), first_name(y)) >= 0.85
define same_last(x, y) if jaro_winkler(surname(x), surname(y)) >= 0.85
define same_dob(x, y) if levenshtein(dob(x), dob(y)) <= 1
define same_email(x, y) if levenshtein(email(x), email(y)) <= 3
define swapped(x, y) if first_name(x) = surname(y) and surname(x) = first_name(y)
same(x, y) if same_email(x, y)
    and (same_first(x, y) or same_last(x, y) or same_dob(x, y) or city(x) = city(y))  soft per pair
same(x, y) if same_dob(x, y) and (same_first(x, y) or same_last(x, y))  soft per pair
same(x, y) if same_first(x, y) and same_last(x, y) or swapped(x, y)  soft per pair
same(x, y) if email(x) = email(y) or dob(x) = dob(y) and city(x) = city(y)  soft per pair
