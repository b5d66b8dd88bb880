clusters any within 1
size balanced within 5%
