clusters 3
order team: "red", "purple"
