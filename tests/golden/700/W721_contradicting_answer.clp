# run: clp ask people.csv W721_contradicting_answer.clp -o W721_answers.csv --truth ages.csv --budget 5 --strategy explore
clusters 4
features age
size <= 3
must_link("ann", "bo", "cy")
must_link("ed", "flo", "gus")
must_link("ida", "jo", "kit")
