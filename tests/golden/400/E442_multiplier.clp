clusters 2
features age * 1e200, income
