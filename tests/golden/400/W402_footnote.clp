# run: clp solve W402_footnote.csv W402_footnote.clp --method search --quiet
clusters 2
