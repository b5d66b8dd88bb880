clusters 2
outliers 0.05
