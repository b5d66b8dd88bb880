clusters 2
features age, incme
