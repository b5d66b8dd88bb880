clusters 2
minimize medoids
distances from "E230_matrix_shape.csv"
