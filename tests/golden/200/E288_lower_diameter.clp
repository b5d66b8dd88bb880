clusters 2
diameter >= 1
