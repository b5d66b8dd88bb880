clusters 3
define has_teammate(x) if team(x) = team(z) and z != x and same(x, z)
label(x, "alone") if not has_teammate(x)
