# run: clp solve peple.csv E400_no_file.clp --method search
clusters 2
