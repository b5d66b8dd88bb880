# run: clp solve E414_parts E414_differing_parts.clp
clusters 2
