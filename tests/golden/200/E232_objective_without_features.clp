clusters 2
features none
minimize medoids
