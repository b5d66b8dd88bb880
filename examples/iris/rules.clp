# Fisher's 150 irises. The ids count from 1, in the usual order of the flowers.
clusters 3
scale none  # all four measurements are in centimeters

# One known flower of each species gives its cluster a name.
seed "setosa": 1
seed "versicolor": 51
seed "virginica": 101

# Versicolor and virginica overlap, so that is where constraints help.
must_link(102, 114, 143)
must_link(107, 120, 134)
must_link(53, 78, 90)
cannot_link(71, 139)
cannot_link(73, 124)
cannot_link(84, 127)
cannot_link(69, 120) soft
