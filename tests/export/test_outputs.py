"""Figures and formulas in exports."""

import json

import nbformat

from mayirun.export.json_export import as_json
from mayirun.export.json_import import import_chat
from mayirun.export.notebook import as_notebook
from mayirun.messages import PLOTLY
from mayirun.store.owner import OWNER

CODE = """import plotly.graph_objects as go
from IPython.display import Math
display(go.Figure(go.Bar(y=[31])), Math("x^2"), pd.DataFrame({"a": [1]}))"""


def test_a_figure_and_a_formula_come_along_and_a_grid_leaves_its_table(chat, run):
    run(CODE)
    files = chat.chat_service.files
    notebook = json.loads(as_notebook(chat.current, chat.chat_service))
    nbformat.validate(notebook)
    figure, formula, _ = (output["data"] for cell in notebook["cells"] for output in cell.get("outputs", ()))
    assert figure[PLOTLY]["data"][0]["y"] == [31] and "x^2" in formula["text/markdown"]

    chat.current = import_chat(chat.chat_service, OWNER, as_json(chat.current, files))
    figure, formula, table = chat.calls[0].result.outputs
    assert figure.file_type == PLOTLY
    assert b"[31]" in (files.record(chat.current, chat.calls[0].id) / figure.file).read_bytes()
    assert "x^2" in formula.data["text/markdown"] and table.html and not table.file
