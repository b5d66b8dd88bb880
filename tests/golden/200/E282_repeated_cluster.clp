clusters from "E282_repeated_cluster.csv"
