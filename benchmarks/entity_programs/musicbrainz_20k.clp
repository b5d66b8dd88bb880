clusters any within 1.1
features text(title, artist, album, chars)
size <= 1 per source
