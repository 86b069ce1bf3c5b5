"""What the first reply needs and the first page does not is loaded in between, while the person types."""

import gc
import threading

from flask import Flask, Response, request

from mayirun.web.render import markdown

PAUSE_SECONDS = 0.3  # The page's other requests go first.


def install(app: Flask) -> None:
    once = threading.Lock()

    @app.after_request
    def begin(response: Response) -> Response:
        if request.endpoint == "models.models" and once.acquire(blocking=False):
            timer = threading.Timer(PAUSE_SECONDS, _load, [app])
            timer.daemon = True
            timer.start()
        return response


def _load(app: Flask) -> None:
    for template in ("message.html", "card.html"):
        app.jinja_env.get_template(template)
    markdown.render("```python\npass\n```", "", 0)
    gc.collect()
    gc.freeze()  # A later collection would stop every thread to look through all the libraries again.
