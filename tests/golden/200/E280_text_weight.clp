clusters 2
rows weighted by team
