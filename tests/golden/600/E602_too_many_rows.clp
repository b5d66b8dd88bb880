# run: python clp.tree(__import__('numpy').arange(4_000_001.0)[:, None])
