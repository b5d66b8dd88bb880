clusters 2
features `emb_*`
