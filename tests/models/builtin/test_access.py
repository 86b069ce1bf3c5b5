from mayirun.settings import Settings
from mayirun.web.app import create_app
from mayirun.wiring import wire
from tests.models.builtin.machine import at


def test_a_guest_sees_the_offer_but_cannot_answer_it(machine):
    settings = Settings(**machine.settings)
    with wire(settings, {"HF_ENDPOINT": machine.hub.url}) as services:
        at(services.servers, "offered")
        guest = create_app(services).test_client()
        services.sessions._rows("INSERT INTO users (id, name) VALUES (2, 'Guest')")
        guest.set_cookie(services.sessions.cookie_name, services.sessions.start(2))
        page = guest.get("/models").text
        assert "Ask the owner" in page
        assert "hx-post" not in page
        for path in ("/models/proceed", "/models/cancel"):
            refused = guest.post(path, headers={"Origin": "http://localhost"})
            assert (refused.status_code, "Only the owner" in refused.text) == (403, True)
        assert services.servers.setup.stage == "offered"
