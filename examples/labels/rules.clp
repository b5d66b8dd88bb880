# Synthetic customers. Rules name three segments and assign the clear cases; clustering assigns the others, and finds a
# fourth segment.
clusters 4
id customer
missing "?"
features spend, visits, joined, last_order

define recent(x) if last_order(x) >= "2025-04-01"

label(x, "vip") if spend(x) > 10000 and recent(x) and not in_arrears(x)
label(x, "vip") if lower(plan(x)) = "gold"  soft
not label(x, "vip") if in_arrears(x)

label(x, "new") if recent(x) and last_order(x) - joined(x) < 45

label(x, "lapsed") if last_order(x) < "2024-06-30"
not label(x, "lapsed") if recent(x)
