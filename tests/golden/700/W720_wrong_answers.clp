# run: clp ask people.csv W720_wrong_answers.clp -o W720_answers.csv --truth ages.csv --budget 1
clusters 3
links from "W720_answers.csv" soft
