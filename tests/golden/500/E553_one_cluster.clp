clusters 1
maximize split
