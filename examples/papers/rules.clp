# Synthetic papers by five researchers who share one name. Which did each of them write?
clusters 5
id paper
features `topic_*`, year

relation coauthor from "coauthors.csv"  # paper, coauthor
relation cites from "citations.csv"     # citing, cited

# An ORCID decides a match, but most papers have none, and a blank is neither equal nor different.
same(x, y) if orcid(x) = orcid(y)
different(x, y) if orcid(x) != orcid(y)

# `a` is not in the head, so this reads "for some coauthor a".
same(x, y) if coauthor(x, a) and coauthor(y, a)  weight 2

# People cite themselves.
same(x, y) if cites(x, y)  confidence 0.8
