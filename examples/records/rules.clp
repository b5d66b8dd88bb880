# Synthetic patient records from four sources. Which of them are the same person?
id record
features born * 3, height_cm, location(lat, lon)

# The number of clusters is free: two singleton records merge if they are closer than this in the scaled features.
clusters any within 0.5

# A national id decides a match. More than half are blank, and a blank is neither equal nor different.
same(x, y) if national_id(x) = national_id(y)
different(x, y) if national_id(x) != national_id(y)

# No source lists a person twice.
different(x, y) if source(x) = source(y)

# Decisions on doubtful pairs, right about nine times in ten.
links from "decisions.csv"  confidence 0.9
