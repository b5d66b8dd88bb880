clusters 3
must_link from "E205_opposite_verdict.csv"
