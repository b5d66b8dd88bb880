clusters any within 1
distance diagonal
