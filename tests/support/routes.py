"""Every route that the app serves, for tests that walk them all."""

import re

from mayirun.web.auth.access import rule_of

PUBLIC_NAMES = {"assets.bundle": {"name": "chat.css"}, "frames.frame": {"kind": "styled"}}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


def requests_for(app, **values):
    """(method, path, headers, access rule). `values` fill the variables of those names."""
    assert values.keys() <= {name for route in app.url_map.iter_rules() for name in route.arguments}
    values = {"filename": "icon.svg", **values}
    for route in app.url_map.iter_rules():
        given = values | PUBLIC_NAMES.get(route.endpoint, {})
        path = re.sub(
            r"<(?:[^>]*:)?(\w+)>", lambda m, given=given: str(given.get(m[1], "111111111")), route.rule
        )
        for method in sorted(route.methods - {"HEAD"}):
            yield method, path, UPGRADE if route.websocket else {}, rule_of(app, route.endpoint)
