# Six sales territories: each in one piece, around its rep's home, with about the same revenue.
id district
clusters 6
features location(lat, lon)

relation adjacent from "adjacent.csv"
connected by adjacent(x, y)

sum(revenue) balanced within 5%
seeds from home_of
