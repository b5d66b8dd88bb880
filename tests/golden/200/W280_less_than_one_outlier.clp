clusters 2
outliers 5%
