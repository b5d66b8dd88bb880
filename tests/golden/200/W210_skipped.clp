clusters 3
must_link from "W210_skipped.csv" skip unknown
