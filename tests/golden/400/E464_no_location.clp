# run: clp solve people.csv E464_no_location.clp -o clusters.geojson
clusters 2
