clusters 3
order team: "red", "blue", "red"
