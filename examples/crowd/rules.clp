# Three simulated listeners each said of 400 pairs of bird calls whether they are of one kind.
# Their reliability is unknown, so all get the same confidence. `clp audit` estimates it.
clusters 4

links from "w1.csv" confidence 0.85
links from "w2.csv" confidence 0.85
links from "w3.csv" confidence 0.85
