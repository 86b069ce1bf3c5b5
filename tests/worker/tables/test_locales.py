"""A known table, written as each locale writes it by Unicode's locale data, reads back the same."""

import csv
import datetime
import io
import random
from decimal import Decimal

import pandas as pd
import pytest
from babel import Locale, dates, numbers

LOCALES = """
    en_US en_GB en_IN en_AU en_CA en_ZA de_DE de_AT de_CH fr_FR fr_CA fr_CH it_IT it_CH es_ES es_MX es_AR pt_BR
    pt_PT nl_NL nl_BE sv_SE nb_NO da_DK fi_FI pl_PL cs_CZ hu_HU ro_RO hr_HR el_GR tr_TR ru_RU uk_UA he_IL hi_IN
    th_TH id_ID vi_VN ja_JP ko_KR zh_CN zh_TW
"""
STAYS_TEXT = {"en_ZA": "price", "ko_KR": "day"}  # R12 could be a room, and 25. 3. 4. has no sure order.


@pytest.mark.parametrize("name", LOCALES.split())
@pytest.mark.parametrize("seed", range(3))
def test_a_table_in_a_locales_spelling(read, name, seed):
    rng, locale = random.Random(f"{name} {seed}"), Locale.parse(name)
    currency = numbers.get_territory_currencies(locale.territory, datetime.date(2025, 1, 1))[0]
    style = rng.choice(["standard", "accounting"])

    def amount():
        return Decimal(rng.randint(-(10 ** rng.randint(3, 9)), 10 ** rng.randint(3, 9))) / 100

    known = {
        "day": [datetime.date(2025, rng.randint(1, 12), day) for day in rng.sample(range(1, 29), 14)],
        "count": [rng.randint(-(10**7), 10**7) for _ in range(14)],
        "weight": [amount() for _ in range(14)],
        "price": [amount() for _ in range(14)],
        "share": [Decimal(rng.randint(-999, 999)) / 1000 for _ in range(14)],
    }
    write = {
        "day": lambda day: dates.format_date(day, "short", locale),
        "count": lambda count: numbers.format_decimal(count, locale=locale),
        "weight": lambda weight: numbers.format_decimal(weight, locale=locale),
        "price": lambda price: numbers.format_currency(price, currency, None, locale, False, style),
        "share": lambda share: numbers.format_percent(share, locale=locale, decimal_quantization=False),
    }
    writer = csv.writer(text := io.StringIO(), delimiter=rng.choice(",;\t"))
    writer.writerows([list(known), *zip(*(map(write[key], known[key]) for key in known), strict=True)])
    table = read(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))

    expected = {key: list(map(pd.Timestamp if key == "day" else float, known[key])) for key in known}
    if key := STAYS_TEXT.get(name):
        expected[key] = list(map(write[key], known[key]))
    assert table.cells == expected
    assert bool(table.doubts) == (key == "price")


def test_one_slip_among_thousands_does_not_decide_the_decimal_mark(read):
    rows = [f'"{n},120","1{n},416"\n' for n in range(1, 10)] + ['"2,500","9,875"\n', '"3,280","1,1024"\n']
    table = read("games,goals\n" + "".join(rows))
    assert table.cells["games"][0] == 1120 and table.types[1] == "text" and "1,1024" in table.doubted
    assert read("games,goals\n" + "".join(rows), decimal=",").cells["goals"][-1] == 1.1024
