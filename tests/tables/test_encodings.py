import random

import pytest

from clp.diagnostics.errors import InputError
from clp.runtime.text_decoding import decode_text
from clp.tables import readers
from clp.tables.readers import read_table

WESTERN_TEXT = "José Zürich €5 °C µg ½ “a” É À Ñ ± £3 São ß Ø … é ² § a 12 3.5 -7 +++ ### (x)"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_short_text_round_trips(encoding):
    rng = random.Random(0)
    words = WESTERN_TEXT.split() + ([] if encoding == "cp1252" else ["東京", "Москва", "😀", "Łódź"])
    for _ in range(300):
        sampled_words = rng.sample(words, rng.randint(1, 4))
        text = "".join(f"{rng.choice(sampled_words)},{line}\n" for line in range(rng.choice([1, 3, 100])))
        assert decode_text(text.encode(encoding)) == text
    assert decode_text("".encode(encoding)) == ""


@pytest.mark.parametrize("data", [b"a\x81\x8d\x90", "id,x\n".encode("utf-16-le"), b"\x89PNG\r\n\x1a\n\0\0"])
def test_undecodable_bytes_are_rejected(data):
    with pytest.raises(InputError, match="E403"):
        decode_text(data)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_non_ascii_character_in_the_last_row_is_decoded(tmp_path, monkeypatch, encoding, large):
    if large:
        monkeypatch.setattr(readers, "LARGE_FILE_THRESHOLD", 1000)
    path = tmp_path / "data.csv"
    path.write_bytes(("town,x\n" + "Bern,1.5\n" * 20_000 + "Zürich,2.5\n").encode(encoding))
    table = read_table(path)
    assert table.names == ("town", "x")
    assert table.get_column("town").levels == ["Bern", "Zürich"]
    assert table.get_column("x").numbers.sum() == 30_002.5
