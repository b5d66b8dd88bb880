clusters 2
features age, income, age
