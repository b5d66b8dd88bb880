clusters 3
size balanced or size = 2
