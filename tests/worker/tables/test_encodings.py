import sys

import pytest

from mayirun.worker.tables import Unreadable

WORDS = [
    *((name, "Köln 雪") for name in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]),
    ("cp1252", "Stück"),
    ("cp1252", "crème brûlée à 5 €"),
    ("cp1252", "José Müller Søren São Ñandú"),
    ("cp1252", "it’s “fine” – £5 at 20°C"),
    ("cp1252", "ÄPFEL Größe"),
    ("cp1250", "Łódź Gdańsk Wrocław"),
    ("cp1250", "Dvořák Plzeň České Budějovice"),
    ("cp1251", "Москва"),
    ("cp1251", "Київ Львів Одеса"),
    ("koi8-r", "Москва Казань"),
    ("cp1253", "Αθήνα Θεσσαλονίκη"),
    ("cp1254", "İstanbul Eskişehir Muğla Diyarbakır"),
    ("mac-roman", "Zürich Genève café"),
    ("mac-roman", "Stück"),
    ("cp850", "Köln München Straße"),
    ("cp932", "札幌"),
    ("cp932", "東京 おおさか カタカナ"),
    ("gbk", "北京 上海 广州 深圳"),
    ("cp949", "서울 부산 대구"),
    ("big5", "台北 高雄 臺中"),
]


@pytest.mark.parametrize(("encoding", "words"), WORDS)
def test_the_last_row_alone_shows_the_encoding(read, encoding, words):
    rows = "".join(f"{number},town\n" for number in range(1, 901))
    table = read(f"id,town\n{rows}901,{words}\n".encode(encoding))
    assert (table.rows, table.cells["town"][-1]) == (901, words)


def test_a_german_export(read):
    table = read("Stück;Preis\r\n2;3,75\r\n".encode("cp1252"))
    assert table.cells == {"Stück": [2], "Preis": [3.75]}
    assert (table.encoding, table.separator, table.decimal, table.doubts) == ("cp1252", ";", ",", [])


def test_a_close_call_is_a_doubt_that_the_option_settles(read):
    data = "town,n\nGdańsk,1\n".encode("cp1250")
    assert all(part in read(data).doubted for part in ("Gdañsk", "Gdańsk", "encoding to cp1250"))
    chosen = read(data, encoding="cp1250")
    assert (chosen.cells["town"], chosen.doubts) == (["Gdańsk"], [])


def test_rows_joined_from_two_encodings(read):
    table = read("town,n\nKöln,1\nZürich,2\n".encode() + "Málaga,3\n".encode("cp1252"))
    assert table.cells["town"] == ["Köln", "Zürich", "Málaga"]
    assert "Málaga" in table.doubted


def test_an_unusual_encoding_is_a_doubt_with_or_without_the_detector(read, monkeypatch):
    data = "town,n\nกรุงเทพมหานคร เชียงใหม่ ภูเก็ต,1\n".encode("cp874")
    assert "encoding" in read(data).doubted
    monkeypatch.setitem(sys.modules, "charset_normalizer", None)
    assert "encoding" in read(data).doubted


@pytest.mark.parametrize(
    ("encoding", "cause"), [("utf-8", "Line 2"), ("klingon", "not known"), ("hex", "not known")]
)
def test_a_wrong_encoding_option_is_named(read, encoding, cause):
    with pytest.raises(Unreadable, match=cause):
        read(b"a\n\xff\n", encoding=encoding)
