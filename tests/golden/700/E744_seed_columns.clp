clusters 2
seeds from "E744_seed_columns.csv"
