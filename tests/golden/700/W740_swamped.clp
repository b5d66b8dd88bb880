clusters 2
features text(team), age, income
