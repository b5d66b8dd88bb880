clusters 3
links from "E205_verdict.csv"
