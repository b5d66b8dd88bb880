# run: clp solve W596_lost_name.csv W596_lost_name.clp --method search --start W596_lost_name_start.csv
clusters 3
