# run: clp tree people.csv E606_plot.clp --plot tree.png
