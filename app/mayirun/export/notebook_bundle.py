"""The zip in a notebook's first cell: its data, and the code that stands in for mayirun."""

import base64
import hashlib
import io
import json
import zipfile
from contextlib import closing
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.userdata.database import quoted
from mayirun.userdata.user_data import UserData

PACKAGE = "chat_setup"
_WORKER = Path(__file__).parents[1] / "worker"
_SETUP = """\
# Unpacks this chat's files and mayirun's table reader. BUNDLE is a zip archive in base64.
def _set_up(BUNDLE):
    import base64, sys, tempfile

    with tempfile.NamedTemporaryFile(suffix=".zip", delete=False) as file:
        file.write(bundle := base64.b64decode(BUNDLE))
    sys.path.append(file.name)
    import atexit, os, {package}

    atexit.register(os.remove, file.name)
    {package}.NotebookRuntime(globals(), bundle)


_set_up("{data}")"""


class NotebookBundle:
    def __init__(self) -> None:
        self._data: dict[str, bytes] = {}

    @property
    def size(self) -> int:
        return sum(map(len, self._data.values()))

    def add(self, content: bytes) -> str:
        """Gives its name in the zip."""
        name = f"data/{hashlib.sha256(content).hexdigest()[:16]}"
        self._data[name] = content
        return name

    def add_table(self, user_data: UserData, owner: int, name: str) -> str:
        """A table or view of the person's database as it is now. Empty if one query cannot fetch it."""
        try:
            with closing(user_data.reader(owner)) as database:
                found = database.query("SELECT sql, type FROM sqlite_master WHERE name = ?", [name]).rows
                # This leaves out generated columns, which cannot be inserted.
                listing = database.query(f"PRAGMA table_info({quoted(name)})")
                columns = ", ".join(quoted(row[1]) for row in listing.rows)
                stored = database.query(f"SELECT {columns} FROM {quoted(name)}")
        except Refusal:
            return ""
        if not found or stored.more:
            return ""
        insert = f"INSERT INTO {quoted(name)} ({columns}) VALUES ({', '.join('?' * len(stored.columns))})"
        create = found[0][0] if found[0][1] == "table" else f"CREATE TABLE {quoted(name)} ({columns})"
        return self.add(json.dumps({"create": create, "insert": insert, "rows": stored.rows}).encode())

    def cell(self) -> str:
        return _SETUP.format(package=PACKAGE, data=base64.b64encode(self.packed()).decode())

    def packed(self) -> bytes:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"{PACKAGE}/__init__.py", "from .notebook_runtime import NotebookRuntime")
            for path in (*_WORKER.glob("[a-z]*.py"), *_WORKER.glob("tables/*.py")):
                archive.writestr(f"{PACKAGE}/{path.relative_to(_WORKER)}", path.read_bytes())
            for name, content in self._data.items():
                archive.writestr(name, content)
        return packed.getvalue()
