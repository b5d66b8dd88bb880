# run: clp solve E444_latitude.csv E444_latitude.clp --method search
clusters 2
features location(lat, lon)
