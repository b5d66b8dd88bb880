clusters 3
relation knows from "E257_relation_without_header.csv"
same(x, y) if knows(x, y)
