clusters 3
cannot_link("ann", "ed", "ida")
cannot_link("ann", "kit")
cannot_link("flo", "kit")
cannot_link("ida", "kit")
must_link("ed", "flo")
