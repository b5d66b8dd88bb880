clusters 3
moves <= 2
