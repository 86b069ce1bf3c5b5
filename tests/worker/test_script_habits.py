"""What code that was written for a script or a notebook expects to work."""

import shutil
import subprocess

import pytest

from tests.execution.harness import CONFINED, notes, text


def test_file_is_in_the_chats_folder(chat):
    assert (
        chat.value("import os; os.path.samefile(os.path.dirname(os.path.abspath(__file__)), '.')") == "True"
    )


def test_an_edited_module_is_reloaded(chat):
    chat.run("open('rates.py', 'w').write('def vat(): return 19'); import rates; from rates import vat")
    chat.run("open('rates.py', 'w').write('def vat(): return 21')")
    outcome = chat.run("rates.vat(), vat()")
    assert (text(outcome), "rates.py had changed" in notes(outcome)) == ("(21, 21)", True)
    assert (
        chat.value("open('rates.py', 'w').write('def vat(): return 7.5')\nimport rates\nrates.vat()") == "7.5"
    )
    assert notes(chat.run("import rates")) == ""


def test_a_module_that_an_edit_broke_can_be_repaired(chat):
    (chat.folder / "shop").mkdir()
    (chat.folder / "shop/tax.py").write_text("RATE = 1")
    chat.run("from shop.tax import RATE")
    (chat.folder / "shop/tax.py").write_text("RATE = ")
    assert "SyntaxError" in text(chat.run("from shop.tax import RATE"))
    assert chat.value("open('shop/tax.py', 'w').write('RATE = 22')\nfrom shop.tax import RATE\nRATE") == "22"


def test_a_module_is_not_reloaded_where_it_could_not_be_imported(chat):
    chat.run("open('quiet.py', 'w').write('x = 1'); import quiet")
    (chat.folder / "quiet.py").write_text("x = 22")
    assert chat.value("quiet.x", local_imports=False) == "1"


@pytest.mark.parametrize("sandbox", CONFINED)
def test_pools_work_with_any_start_method(new_chat, sandbox):
    chat = new_chat(sandbox)
    for method in ("spawn", "forkserver"):
        code = f"""
            import multiprocessing as mp
            from concurrent.futures import ProcessPoolExecutor
            def cube(n): return n ** 3
            mp.set_start_method({method!r})
            with ProcessPoolExecutor(1, mp_context=mp.get_context({method!r})) as one, mp.Pool(1) as other:
                print(list(one.map(cube, [2])) + other.map(cube, [3]))
        """
        assert text(chat.run(code)) == "[8, 27]\n"


@pytest.mark.parametrize("shown", ["print(t.head())", "t"])
def test_the_middle_columns_of_a_wide_table_are_shown(chat, shown):
    assert "7040" in text(chat.run(f"t = pd.DataFrame([range(7000, 7080)])\n{shown}"))


@pytest.mark.skipif(
    not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh"])), reason="No CJK font"
)
@pytest.mark.parametrize("setting", ["", "plt.rcParams['font.sans-serif'] = ['SimHei']"])
def test_chinese_labels_use_a_font_of_the_machine(chat, setting):
    chart = "plt.bar(['苹果', '香蕉'], [3, 5]); plt.title('水果 2025'); plt.tight_layout()"
    outcome = chat.run(f"import matplotlib.pyplot as plt\n{setting}\n{chart}")
    assert (text(outcome), notes(outcome)) == ("[A chart was shown to the user: 水果 2025]", "")


def test_letters_that_no_font_has_name_what_to_install(chat):
    assert "fonts-noto-cjk" in notes(chat.run("plt.title('\\U0003134a')"))
