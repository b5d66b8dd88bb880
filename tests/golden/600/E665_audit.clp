# run: clp audit people.csv E665_audit.clp
clusters any
features none
