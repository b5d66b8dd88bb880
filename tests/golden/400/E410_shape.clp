# run: clp solve E410_shape.npy E410_shape.clp --method search
clusters 2
