# run: clp solve E430_stray_words.csv E430_stray_words.clp --method search
clusters 2
