clusters 2
outliers 100%
