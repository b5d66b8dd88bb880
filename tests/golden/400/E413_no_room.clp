# run: python __import__("unittest.mock").mock.patch("clp.tables.room.available_bytes", lambda: 2e9)(__import__("clp.tables.room").tables.room.require_room)(5e9, "big.csv")
