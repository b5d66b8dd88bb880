clusters 2
seeds from team soft
