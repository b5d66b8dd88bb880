# run: clp solve W403_sheets.xlsx W403_sheets.clp --method search --quiet
clusters 2
