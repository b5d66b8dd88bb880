# Synthetic speech segments from three meetings of four people, two of whom sound alike. Who spoke when?
clusters 4
id segment
features `voice_*`
scale none

# Overlapping segments have different speakers.
different(x, y) if recording(x) = recording(y) and start(x) < end(y) and start(y) < end(x)

# After a very short pause the same speaker usually continues.
same(x, y) if recording(x) = recording(y) and 0 <= start(y) - end(x) < 0.5
    confidence 0.9
