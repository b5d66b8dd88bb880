clusters any
