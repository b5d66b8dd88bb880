# Split laboratory samples into six batches that resemble each other.
id sample
clusters 6
features age, bmi, group, site, quality
maximize variance

same(x, y) if donor(x) = donor(y)
