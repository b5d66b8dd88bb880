clusters 2
id household
