# Synthetic delivery stops. Give each van a compact territory that it can carry.
clusters from "vans.csv"
id stop
features location(lat, lon)

# Drivers know last week's stops, so keep a stop's van where that costs little. New stops are blank.
seeds from last_van  weight 0.5

# Each van has its own capacity.
sum(kg) <= max_kg(cluster)

# Chilled goods need a refrigerated van.
not label(x, c) if chilled(x) and not fridge(c)

# A chain requires one driver for all its shops.
same(x, y) if chain(x) = chain(y)
