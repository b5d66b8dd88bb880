clusters 2
features log(joined)
