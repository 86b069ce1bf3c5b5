"""Code that works on a table from plain pandas gives the same on an attached one."""

import pandas as pd
import pytest

from mayirun.execution.jobs import TableSource
from tests.execution.harness import notes

CSV = """\
name,team,age,score,paid,joined,born,price,crowd,share,lap,member
Ada,red,31,1.5,true,2024-01-05,"March 2, 1993","$1,200.50","12,000",15%,1:02:03,true
Bo,blue,,2.5,,2024-02-11,"July 14, 1988",$80.00,950,20.5%,0:58:10,false
Cy,red,44,,false,,"March 30, 1980",$15.25,"1,100",7%,1:15:00,true
Di,,29,4.0,true,2023-12-24,"May 9, 1995","$2,000.00","40,500",50%,0:45:30,false
Ed,blue,52,3.0,false,2024-02-01,"June 1, 1972",$5.00,720,1%,1:00:00,true
"""
IDIOMS = """\
df.age.fillna(df.age.mean() + 0.5).tolist()
df.fillna(df[['age', 'score']].mean())[['age', 'score']].values.tolist()
df.age.interpolate().tolist()
df.age.fillna('unknown').tolist()
df.fillna(0).isna().sum().sum()
df.isnull().sum().to_dict()
len(df.dropna())
[age > 30 for age in df.age]
df.age.apply(lambda age: 'old' if age > 40 else 'young').tolist()
np.where(df.age > 40, 1, 0).tolist()
np.select([df.age > 40, df.age > 30], ['a', 'b'], 'c').tolist()
np.isnan(df.age).sum()
np.nanmean(df.age.values)
np.corrcoef(df[['age', 'score']].dropna().values.T).round(3).tolist()
np.log(df.age).round(2).tolist()
len(df[df.age != 31])
len(df[~(df.age > 40)])
(df.age > 40).mean()
(df.age > 40).astype(int).tolist()
df.age.clip(30.5, 50.5).tolist()
df.age.where(df.age > 30, 0.5).tolist()
df.age.quantile([0.25, 0.75]).tolist()
df.age.describe().round(2).to_dict()
df.age.rank().tolist()
df.age.diff().tolist()
df.age.dtype in ('int64', 'float64')
{'age', 'score'} <= set(df.select_dtypes('float64'))
pd.cut(df.age, [0, 40, 99]).value_counts().tolist()
df.groupby('team').age.transform('mean').tolist()
df.pivot_table(index='team', values='age').age.to_dict()
df.loc[df.age.idxmax(), 'name']
df.nlargest(2, 'age').name.tolist()
df.query('age > 30 and team == "red"').name.tolist()
[row['name'] for _, row in df.iterrows() if row['age'] > 30]
df[['name', 'age']].to_dict('records')
df.team.value_counts().to_dict()
df.team.fillna('none').str.upper().tolist()
pd.get_dummies(df.team).sum().to_dict()
df.member.sum(), len(df[~df.member])
df.paid.fillna('unknown').isin(['unknown']).sum()
len(df[df.paid == True]), len(df[df.paid != True])
pd.to_datetime(df.joined).dt.month.tolist()
pd.to_datetime(df.born, format='%B %d, %Y').dt.year.tolist()
df[df.joined >= '2024-02-01'].name.tolist()
df[df.joined == '2024-01-05'].name.tolist()
df[df.joined.between('2024-01-01', '2024-02-05')].name.tolist()
df.sort_values('joined').name.tolist()
df.groupby(df.joined.str[:7]).size().to_dict()
df[df.joined.str.startswith('2024', na=False)].name.tolist()
df[df.born.str.contains('March')].name.tolist()
df[df.born == 'May 9, 1995'].name.tolist()
df.born.str.extract(r'(\\d{4})')[0].tolist()
df.sort_values('name', ascending=False).reset_index().born.str.split().str[0].tolist()
df.price.str.replace('$', '').str.replace(',', '').astype(float).sum()
df.price.replace('[$,]', '', regex=True).astype(float).sum()
pd.to_numeric(df.crowd.str.replace(',', '')).max()
df.crowd.astype(str).str.replace(',', '').astype(int).sum()
df.share.str.rstrip('%').astype(float).mean()
pd.to_timedelta(df.lap).dt.total_seconds().tolist()
pd.to_datetime(df.lap, format='%H:%M:%S').dt.minute.tolist()
df.lap.apply(lambda lap: int(lap.split(':')[1])).tolist()
""".splitlines()
COMPARE = """
import numpy as np, pandas as pd
def outcome(idiom, df):
    try:
        return repr(eval(compile(idiom, outcome.__code__.co_filename, 'eval'), globals() | {{'df': df}}))
    except Exception as error:
        return type(error)
differing = [
    (idiom, theirs, ours)
    for idiom in {idioms!r}
    if isinstance(theirs := outcome(idiom, plain.copy()), str)
    and (ours := outcome(idiom, club.copy())) != theirs
]
sum(isinstance(outcome(idiom, plain.copy()), str) for idiom in {idioms!r}) > 55, differing
"""


@pytest.fixture
def club(chat):
    (chat.folder / "club.csv").write_text(CSV)
    (chat.folder / "plain.csv").write_text(CSV)
    return (TableSource("club.csv", "club"),)


def test_idioms_of_read_csv(chat, club):
    chat.run("import pandas as pd; plain = pd.read_csv('plain.csv')", tables=club)
    assert chat.value(COMPARE.format(idioms=IDIOMS), tables=club) == "(True, [])"


def test_idioms_of_read_excel(chat, club):
    for name in ("club.xlsx", "plain.xlsx"):
        pd.read_csv(chat.folder / "plain.csv").to_excel(chat.folder / name, index=False)
    book = (TableSource("club.xlsx", "club"),)
    chat.run("import pandas as pd; plain = pd.read_excel('plain.xlsx')", tables=book)
    assert chat.value(COMPARE.format(idioms=IDIOMS), tables=book) == "(True, [])"


def test_text_of_a_converted_column_comes_with_a_note(chat, club):
    outcome = chat.run("club.born.str.len()", tables=club)
    assert "took 'born' as club.csv spells it, such as 'March 2, 1993'" in notes(outcome)
    assert "Use .dt.year" in notes(outcome)
    assert "Hint" not in notes(chat.run("club.joined.str.len()", tables=club))


def test_values_that_the_code_changed_have_no_text(chat, club):
    outcome = chat.run("(club.price * 3).str.len()", tables=club)
    assert outcome.state == "failed" and "holds numbers already" in notes(outcome)
