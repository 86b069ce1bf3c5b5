import sys

import pytest

from mayirun.worker.tables import Unreadable

WORDS = [
    *((name, "Köln 雪") for name in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]),
    ("cp1252", "Stück"),
    ("cp1252", "crème brûlée à 5 €"),
    ("cp1252", "José Müller Søren São Ñandú"),
    ("cp1252", "it’s “fine” – £5 at 20°C"),
    ("cp1250", "Łódź Gdańsk Wrocław"),
    ("cp1250", "Dvořák Plzeň České Budějovice"),
    ("cp1251", "Москва"),
    ("cp1251", "Київ Львів Одеса"),
    ("koi8-r", "Москва Казань"),
    ("cp1253", "Αθήνα Θεσσαλονίκη"),
    ("cp1254", "İstanbul Eskişehir Muğla Diyarbakır"),
    ("cp932", "札幌"),
    ("cp932", "東京 おおさか カタカナ"),
    ("gbk", "北京 上海 广州 深圳"),
    ("cp949", "서울 부산 대구"),
    ("big5", "台北 高雄 臺中"),
]
MISGUESSED = [
    ("cp1252", "ÄPFEL Größe"),
    ("mac-roman", "Zürich Genève café"),
    ("mac-roman", "Stück"),
    ("cp850", "Köln München Straße"),
]


@pytest.mark.parametrize(("encoding", "words"), WORDS)
def test_the_last_row_alone_shows_the_encoding(read, encoding, words):
    rows = "".join(f"{number},town\n" for number in range(1, 901))
    table = read(f"id,town\n{rows}901,{words}\n".encode(encoding))
    assert (table.rows, table.cells["town"][-1]) == (901, words)


@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_the_last_row_of_a_large_file_shows_the_encoding(read, newline):
    table = read(newline.join(["id,town", *["1,town"] * 200_000, "2,Москва"]).encode("cp1251"))
    assert (table.encoding, table.cells["town"][-1]) == ("cp1251", "Москва")


@pytest.mark.parametrize(("encoding", "words"), MISGUESSED)
def test_a_wrong_guess_is_a_doubt(read, encoding, words):
    data = f"id,town\n1,{words}\n".encode(encoding)
    assert "set the encoding" in read(data).doubted
    assert read(data, encoding=encoding).cells["town"] == [words]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_unicode_is_no_doubt(read, encoding):
    table = read("town,n\nBonn,1\n".encode(encoding))
    assert (table.encoding, table.doubts) == ("utf-16" if encoding == "utf-16" else "utf-8", [])


def test_a_german_export(read):
    table = read("Stück;Preis\r\n2;3,75\r\n".encode("cp1252"))
    assert table.cells == {"Stück": [2], "Preis": [3.75]}
    assert (table.encoding, table.separator, table.decimal) == ("cp1252", ";", ",")
    assert table.doubts == ['The encoding is a guess: cp1252 gives "Stück". If wrong, set the encoding.']


def test_a_close_call_is_a_doubt_that_the_option_settles(read):
    data = "town,n\nGdańsk,1\n".encode("cp1250")
    assert all(part in read(data).doubted for part in ("guess", "Gda", "set the encoding"))
    chosen = read(data, encoding="cp1250")
    assert (chosen.cells["town"], chosen.doubts) == (["Gdańsk"], [])


def test_rows_joined_from_two_encodings(read):
    data = "town,n\nKöln,1\nZürich,2\n".encode() + "Málaga,3\n".encode("cp1252")
    assert "guess" in read(data).doubted
    stored = read(data + b"\x81\xe2\x82,4\n", guessed={"encoding": "utf-8"})
    assert stored.cells["town"] == ["Köln", "Zürich", "Málaga", "\ufffdâ‚"]
    assert stored.encoding == "utf-8"
    with pytest.raises(Unreadable, match="Line 4 is not valid utf-8"):
        read(data, encoding="utf-8", guessed={"encoding": "utf-8"})


def test_a_late_byte_that_does_not_fit_the_guess_is_named(read):
    with pytest.raises(Unreadable, match=r"Line 2,002 is not valid utf-8\. Set another encoding"):
        read(("town\n" + "Köln\n" * 2000).encode() + b"M\xe1laga\n")


def test_without_chardet_only_a_guess_is_refused(read, monkeypatch):
    data = "town,n\nกรุงเทพมหานคร เชียงใหม่ ภูเก็ต,1\n".encode("cp874")
    assert "encoding" in read(data).doubted
    monkeypatch.setitem(sys.modules, "chardet", None)
    with pytest.raises(Unreadable, match="install the package chardet"):
        read(data)
    assert read(data, encoding="cp874").cells == read(data, guessed={"encoding": "cp874"}).cells
    assert read("\ufefftown;n\nKöln;1\n\0\0").cells == {"town": ["Köln"], "n": [1]}


@pytest.mark.parametrize(("encoding", "words"), WORDS + MISGUESSED)
def test_an_attached_file_keeps_its_encoding(read, monkeypatch, encoding, words):
    monkeypatch.setitem(sys.modules, "chardet", None)
    stored = encoding.removesuffix("-sig")
    table = read(f"id,town\n1,{words}\n".encode(encoding), guessed={"encoding": stored})
    assert (table.encoding, table.cells) == (stored, {"id": [1], "town": [words]})


def test_stored_guesses_yield_to_options_and_to_a_changed_file(read):
    text, stored = "Stück;Preis\r\n2;3,75\r\n", {"encoding": "cp1251"}
    data = text.encode("cp1252")
    assert list(read(data, guessed=stored).frame) == ["Stьck", "Preis"]
    assert list(read(data, guessed=stored, encoding="cp1252").frame) == ["Stück", "Preis"]
    assert list(read(data, guessed={**stored, "size": 3}).frame) == ["Stück", "Preis"]
    assert list(read(text, guessed=stored).frame) == ["Stück", "Preis"]  # Rewritten, to the same size.


@pytest.mark.parametrize(
    ("encoding", "cause"), [("utf-8", "Line 2"), ("klingon", "not known"), ("hex", "not known")]
)
def test_a_wrong_encoding_option_is_named(read, encoding, cause):
    with pytest.raises(Unreadable, match=cause):
        read(b"a\n\xff\n", encoding=encoding)
