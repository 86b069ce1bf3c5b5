"""Counts what a guest sends against their disk quota. A route that is not exempt here is counted."""

from flask import Flask, g, request

from mayirun.web.context import chat_service

ROW_BYTES = 1024  # For the rows that a request adds, whatever it holds.
_EXEMPT_BLUEPRINTS = {"account", "data", "mcp", "proxy", "secrets"}
# These free space, end something or only look. Uploads and imports reserve their own.
_EXEMPT = {
    *("chats.delete", "chats.stop", "chats.revoke", "chats.share", "chats.warm", "messages.switch"),
    *("cards.cancel", "cards.answer_input", "cards.undo", "cards.restart_python", "tools.delete"),
    *("files.attach", "files.remove", "exports.import_chat"),
    *(
        "projects.add_files",
        "projects.remove_file",
        "projects.delete",
        "recipes.run",
        "recipes.run_in_project",
    ),
    *("recipes.list_values", "recipes.make_parameter"),
}


def install(app: Flask) -> None:
    @app.before_request
    def count() -> None:
        is_exempt = request.blueprint in _EXEMPT_BLUEPRINTS or request.endpoint in _EXEMPT
        if request.method == "POST" and g.get("user") and not is_exempt:
            size = ROW_BYTES + sum(len(value.encode(errors="replace")) for value in request.form.values())
            size = max(size, request.content_length or 0) if request.files else size
            quota = chat_service().files.quota
            quota.check(g.user, size)
            quota.add(g.user, size)
