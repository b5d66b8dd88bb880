# run: clp solve E743_negative_log.csv E743_negative_log.clp
clusters 2
features log(spend)
