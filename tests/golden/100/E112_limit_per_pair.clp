clusters 2
size <= 8 weight 2 per pair
