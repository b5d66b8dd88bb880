# run: python clp.check({"v": list(range(6000))}, "E285_too_many_label_pairs.clp")
clusters from "E285_too_many_label_pairs.csv.gz"
not label(x, c) if v(x) > 1
