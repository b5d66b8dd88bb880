# Synthetic pupils. Make four balanced classes of children who live near each other and like each other.
clusters 4
id pupil
features east_km, north_km
scale none  # both are in kilometers

size balanced
size balanced per sex
count(x if support(x)) <= 3
mean(reading) balanced within 3  soft

same(x, y) if twins(x) = twins(y)
cannot_link from "apart.csv"  required

# Each pupil names two friends. The table gives the first wish weight 2 and the second weight 1.
must_link from "wishes.csv"  soft

# Every pupil gets at least one of them.
relation wish from "wishes.csv"
for each x: count(y if wish(x, y, _) and same(x, y)) >= 1
