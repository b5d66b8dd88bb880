# run: python clp.solve(__import__('numpy').random.default_rng(0).random((200_001, 24), 'f'), 'maximize split', k=2)
