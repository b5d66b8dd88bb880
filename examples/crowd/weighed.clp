# The same answers, each with the confidence that the audit gave it. First run:
#   clp audit data.csv rules.clp -o weighed.csv
clusters 4

links from "weighed.csv"
