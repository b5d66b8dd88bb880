clusters 3
define near(x, y) if team(x) = team(y) or close(x, y)
define close(x, y) if near(x, z) and near(z, y)
same(x, y) if near(x, y)
