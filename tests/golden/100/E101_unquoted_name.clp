clusters 3
seed young: "ann"
