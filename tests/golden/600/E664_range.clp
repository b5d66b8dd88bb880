clusters 2..3
maximize variance
