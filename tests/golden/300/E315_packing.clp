clusters 2
same("ann", "bo", "cy", "di")
same("ed", "flo", "gus", "hal")
same("ida", "jo", "kit", "lu")
size <= 7
