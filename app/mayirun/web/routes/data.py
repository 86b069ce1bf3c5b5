"""Routes for the Data page. Every query here is read-only."""

import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import BinaryIO, cast

from flask import Blueprint, Response, abort, g, render_template, request, send_file

from mayirun.errors import NotFound, Refusal
from mayirun.store.owner import OWNER
from mayirun.userdata.csv_export import write_csv
from mayirun.userdata.database import SqlConnection, quoted
from mayirun.web.auth.access import signed_in
from mayirun.web.context import chat_service
from mayirun.web.render.sidebar import sidebar_values

routes = Blueprint("data", __name__, url_prefix="/data")

ROWS_PER_PAGE = 50
MAX_SHOWN = 500  # rows of a query's result
MAX_AT_ONCE = 8  # Each query has a process.
GUESTS_AT_ONCE = 2
_lock = threading.Lock()
_running: Counter[int] = Counter()


@contextmanager
def _reader() -> Iterator[SqlConnection]:
    with _lock:
        own = _running[g.user]
        if own >= MAX_AT_ONCE or (
            g.user != OWNER and (own >= GUESTS_AT_ONCE or _running.total() >= MAX_AT_ONCE)
        ):
            abort(429, "As many queries as are allowed are running already; try again in a few seconds.")
        _running[g.user] += 1
    try:
        with closing(chat_service().user_data.reader(g.user)) as connection:
            yield connection
    finally:
        with _lock:
            _running[g.user] -= 1


def _known(table: str) -> str:
    if table not in chat_service().user_data.tables(g.user):
        raise NotFound("There is no table of that name; go back to the Data page.")
    return quoted(table)


@routes.get("")
@signed_in
def page() -> str:
    tables = chat_service().user_data.tables(g.user)
    table = request.args.get("table") or next(iter(tables), "")
    number = min(max(request.args.get("page", 1, type=int), 1), 10**12)
    first, total, result, problem = (number - 1) * ROWS_PER_PAGE, 0, None, ""
    if table:
        name = _known(table)
        try:
            with _reader() as reader:
                total = reader.query(f"SELECT count(*) FROM {name}").rows[0][0]
                result = reader.query(f"SELECT * FROM {name} LIMIT ? OFFSET ?", [ROWS_PER_PAGE, first])
        except Refusal as refusal:
            problem = str(refusal)
    return render_template(
        "data.html",
        tables=tables,
        table=table,
        name=quoted(table),
        number=number,
        first=first,
        total=total,
        has_next=first + ROWS_PER_PAGE < total,
        result=result,
        problem=problem,
        **sidebar_values("data"),
    )


@routes.post("/query")
@signed_in
def query() -> str:
    sql = request.form.get("query", "")
    if not sql.strip():
        raise Refusal("Type a query first.")
    with _reader() as reader:
        return render_template("query_rows.html", result=reader.query(sql), limit=MAX_SHOWN, query=sql)


@routes.route("/csv", methods=["GET", "POST"])
@signed_in
def download() -> Response:
    """Written whole before it is sent, so that a failure is an error and never a short file."""
    table = request.args.get("table", "")
    sql = request.form["query"] if request.method == "POST" else f"SELECT * FROM {_known(table)}"
    with ExitStack() as stack:
        file = cast(BinaryIO, stack.enter_context(tempfile.TemporaryFile()))
        with _reader() as reader:
            write_csv(reader.pages(sql), file)
        file.seek(0)
        name = "".join(c if c.isalnum() else "_" for c in table[:80]) or "query"
        response = send_file(file, "text/csv", as_attachment=True, download_name=f"{name}.csv", max_age=0)
        stack.pop_all()
    response.headers["Cache-Control"] = "no-store"
    return response
