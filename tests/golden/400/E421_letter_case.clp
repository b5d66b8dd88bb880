# run: clp solve E421_letter_case.csv E421_letter_case.clp --method search
clusters 2
features size
