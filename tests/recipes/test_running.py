"""A saved recipe on next month's file: from its page, the terminal, the model and as a script."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.model import fence

JANUARY = (
    "Verkäufe\n\nTag;Region;Betrag\n13.01.2026;Nord;1.200\n14.01.2026;Süd;3.400\n15.01.2026;Nord;2.000\n"
)
FEBRUARY = "Verkäufe\n\nTag;Region;Betrag\n13.02.2026;Nord;5.000\n14.02.2026;Süd;6.500\n".encode("cp1252")
CODE = """north = df[df.Region == 'Nord']
print('Total', north.Betrag.sum(), north.Tag.max().month)
north.to_csv('part.csv', index=False)
north.Betrag.plot.bar()"""
NAME, ADDRESS = "Monthly säles?", "/tools/recipes/Monthly%20s%C3%A4les%3F"


@pytest.fixture
def saved(owner):
    """Without its correction, 1.200 would be read as 1.2."""
    owner.attach(owner.chat, "jan.csv", JANUARY.encode("cp1252"))
    owner.do(f"{owner.chat}/messages/1/table", decimal=",")
    assert "Total 3200 1" in owner.run(CODE)
    code = owner.draft()["code"]
    key = re.search(r'value="([^"]+Nord[^"]+)"', owner.do("/tools/recipe-values", code=code).text)[1]
    editor = owner.do(
        "/tools/recipe-parameter", code=code, value=key.replace("&#39;", "'"), parameter="region"
    ).text
    assert "region = &#39;Nord&#39;  # parameter" in editor
    code = "region = 'Nord'  # parameter\n" + code.replace("'Nord'", "region")
    assert "It reproduced the chat's results" in owner.save_recipe(
        NAME, code=code, description="Adds up a region."
    )


def test_on_its_page_and_by_the_model(saved, owner, model):
    source = owner.chat
    for data, words in (
        (FEBRUARY.replace(b"Betrag", b"Summe"), "lacks the column “Betrag”"),
        (b"", "could not be read"),
    ):
        refused = owner.http.post(f"{ADDRESS}/run", files={"file-jan": ("other.csv", data)})
        assert refused.status_code == 400 and words in refused.text
    assert owner.page("/").count('id="chat-') == 2  # The first chat, and the model's place.

    owner.chat = owner.go(
        f"{ADDRESS}/run", {"file-jan": ("Februar 2026.csv", FEBRUARY)}, **{"value-region": "Süd"}
    )
    assert "May I run this recipe?" in owner.page() and "Total 6500" not in owner.page()
    owner.approve()
    page = owner.sees("Total 6500 2")
    assert "<img" in page and "6500" in owner.get(f"{owner.chat}/files/part.csv").text
    assert not model.requests
    model.say(fence("print(len(north), 'row')"), "One.")
    owner.ask("How many rows?")
    owner.approve()
    assert "1 row" in owner.sees("One.") and "Total 6500" in model.prompt

    owner.new_chat()
    owner.attach(owner.chat, "feb.csv", FEBRUARY)
    call = f"result = run_recipe({NAME!r}, df, region='Süd')\nprint(result)"
    model.say(fence("run_recipe('Other')"), fence(call), "It is not read so.")
    page = owner.ask("Run my recipe.")
    assert f"run_recipe({NAME!r}, jan=FILE, region='Nord')` Adds up" in model.prompt.replace("\\u00e4", "ä")
    assert "There is no recipe of that name" in page and "feb.csv must be read with decimal ','" in page
    owner.do(re.search(r'hx-post="([^"]+/table)', page)[1], decimal=",")
    model.say(fence(call), "There it is.")
    page = owner.ask("Again.")
    assert "How the model called the recipe" in page and "part.csv" in page
    owner.approve()
    assert "Total 6500 2" in owner.sees("There it is.") and "The recipe has this code" in model.prompt
    assert owner.http.post("/import", content=owner.get(f"{owner.chat}/export/json").content).is_success

    owner.chat = source
    assert "tick the box" in owner.post(f"{source}/recipe", **owner.draft(), name=NAME).text
    page = owner.save_recipe(
        NAME, replace="on", code=owner.draft()["code"].replace("max()", "max().date"), column=[]
    )
    assert "does not reproduce" in page and not re.search(r'name="column"[^>]*checked', page)
    page = owner.page(owner.go(re.search(r'hx-post="([^"]+/restore)', page)[1]))
    assert "It reproduced" in page
    version = re.search(r'name="version" value="(\d+)', page)[1]
    assert "has not been checked" in owner.page(owner.go(ADDRESS, version=version, code="print(jan)"))
    assert owner.post(ADDRESS, version=version, code="print(1)").status_code == 409
    assert ">Recipe<" in owner.get("/search?q=monthly sales").text


def test_in_the_terminal_and_as_a_script(saved, owner, server, mayirun, tmp_path):
    (february := tmp_path / "any name.csv").write_bytes(FEBRUARY)
    (wrong := tmp_path / "wrong.csv").write_bytes(FEBRUARY.replace(b"5.000", b"viel"))
    out = tmp_path / "out"

    def run(file, *more, name=NAME, **options):
        return mayirun("recipe", name, "--file", str(file), "--out", str(out), *more, **options)

    for done, words in (
        (run(wrong, "--yes"), "wrong.csv has text in the column “Betrag”, where the recipe needs numbers"),
        (run(february), "pass --yes"),
        (run(february, "--yes", name="nope"), f"Its recipes are: {NAME}."),
        (run(february, "--yes", "--set", "region=West"), "did not finish"),
    ):
        assert done.returncode == 1 and words in done.stderr and not out.exists(), done.stderr
    done = run(february, "--yes")
    assert (done.returncode, done.stdout.split("\n")[0]) == (0, "Total 5000 2")
    assert done.stderr.startswith("any name.csv: The encoding is a guess") and done.stderr.count("\n") == 1
    assert sorted(path.name for path in out.iterdir()) == ["output-1.png", "part.csv"]

    (script := tmp_path / "script.py").write_bytes(owner.get(f"{ADDRESS}/script").content)
    server.stop()
    done = run(f"jan={february}", "--set", "region=Süd", typed="y\n")
    assert done.stdout.startswith("Total 6500 2") and "6500" in (out / "part.csv").read_text()

    assert without_mayirun(script, february, "--region", "Süd").stdout == "Total 6500 2\n"
    assert (tmp_path / "chart-1.png").exists()
    assert "must hold numbers" in without_mayirun(script, wrong).stderr


def without_mayirun(script, *arguments):
    start = f"import runpy, sys; sys.modules['mayirun'] = None; runpy.run_path({str(script)!r}, run_name='__main__')"
    command = [sys.executable, "-c", start, *map(str, arguments)]
    return subprocess.run(command, cwd=script.parent, text=True, capture_output=True, timeout=90)


def test_a_tidy_table_needs_only_pandas_and_the_terminal_has_the_owners_database(owner, mayirun, tmp_path):
    owner.attach(owner.chat, "costs.csv", b"day,price\n2026-01-02,3\n")
    owner.run(
        "sql('CREATE TABLE IF NOT EXISTS log (n)')\nsql('INSERT INTO log VALUES (?)', [int(df.price.sum())])\npass"
    )
    owner.run("df.day.dt.month.sum()")
    assert "It reproduced" in owner.save_recipe("log")
    (new := tmp_path / "new.csv").write_text("day,price\n2026-05-02,40\n")
    assert mayirun("recipe", "log", "--file", str(new), "--out", str(tmp_path), "--yes").stdout == "5\n"
    assert "[3, 40]" in owner.run("print([row['n'] for row in sql('SELECT n FROM log')])")
    owner.go("/tools/recipes/log", version=1, code=owner.draft()["code"] + "\n1 / int(costs.price.min())")
    (bad := tmp_path / "bad.csv").write_text("day,price\n2026-05-02,0\n")
    assert mayirun("recipe", "log", "--file", str(bad), "--out", str(tmp_path), "--yes").returncode == 1
    assert "2 rows" in owner.run("print(len(sql('SELECT n FROM log')), 'rows')")
    (script := tmp_path / "script.py").write_bytes(owner.get("/tools/recipes/log/script").content)
    assert len(script.read_text()) < 2000 and without_mayirun(script, new).stdout.startswith("5\n")
    bad.write_text("day,price\n01.02.2026,1\n")
    assert "must hold dates such as" in without_mayirun(script, bad).stderr


def test_the_first_file_settles_the_date_order_and_is_renamed_within_texts(owner):
    owner.attach(owner.chat, "w1.csv", b"day,n\n26/01/2026,1\n")
    owner.run(
        "import duckdb\nprint('month', df.day.dt.month[0], *duckdb.sql(\"SELECT n FROM 'w1.csv'\").fetchall()[0])"
    )
    assert "It reproduced" in owner.save_recipe("R")
    owner.chat = owner.go("/tools/recipes/R/run", {"file-w1": ("w2.csv", b"day,n\n03/02/2026,7\n")})
    owner.approve()
    assert "is ambiguous" not in owner.sees("month 2 7")


def test_the_models_call_reads_its_file_afresh_and_leaves_other_tables_alone(owner, model):
    owner.attach(owner.chat, "jan.csv", b"k,n\na,1\n")
    owner.run("df['n'] = df.n * 2\nprint('doubled', df.n.sum())")
    owner.save_recipe("R")
    owner.attach(owner.chat, "feb.csv", b"k,n\na,50\n")
    owner.run("feb['n'] = 0")
    model.say(
        fence("feb = feb.head(0)\nrun_recipe('R', feb)"),
        fence("from x import run_recipe\nrun_recipe('R', 'feb.csv')"),
        "Done.",
    )
    assert "Give the recipe the name of an attached file" in owner.ask("Run r.")
    assert "```python\\nrun_recipe('R', jan='feb.csv')" in json.dumps(model.requests[0])
    owner.approve()
    assert "doubled 100" in owner.sees("Done.")
    assert "jan has 2" in owner.run("print('jan has', jan.n.sum())")
    owner.run("# parameter\nshare = 1 / 3  # parameter\nprint(share)")
    assert "share = 1 / 3" in owner.draft()["code"]
