# Synthetic customers. With no `features` line, clp uses the numbers, the date and the category, and excludes
# the id, the e-mail address and the household.
clusters 4
id customer

# A household gets one catalog. Customers with a blank household are not linked.
same(x, y) if household(x) = household(y)

seed "vip": "c6", "c12"
seed "new": "c2", "c5"

# Pairs from a review that is right about nine times in ten.
links from "reviewed.csv" confidence 0.9
