import shlex

from playwright.sync_api import expect

from tests.support.mcp_host import connected, over_http
from tests.support.mcp_server import config, written_call
from tests.support.model import fence


def test_a_server_is_added_and_its_tool_called_by_the_model_and_by_code(server, tab, model, tmp_path):
    entry = config(tmp_path / "calls.log")
    tab.page.goto(f"{server.url}/settings")
    tab.page.get_by_role("textbox", name="Name", exact=True).fill("test")
    tab.page.get_by_label("Command or URL").fill(shlex.join([entry["command"], *entry["args"]]))
    tab.button("Connect").dblclick()
    tab.main.get_by_text("8 tools").click()
    expect(tab.page.get_by_label("Command or URL")).to_have_value("")
    with tab.page.expect_response("**/mcp/tool?*"):
        tab.page.get_by_label("test__picture").select_option("always")
    expect(tab.page.get_by_label("test__picture")).to_be_visible()
    tab.button("Restart test").dblclick()
    expect(tab.page.get_by_label("test__picture")).to_have_value("always")

    tab.page.goto(server.url)
    code = "print('Before')\nprint(getTool('test__echo')(text='inner').upper())"
    model.say(written_call("test__picture"), written_call("test__echo", text="one"), fence(code), "Done.")
    tab.send("Echo it.")
    tab.shows("May I call echo on the server test?")
    expect(tab.main.locator(".outputs img")).to_have_count(1)
    tab.button("Edit").click()
    tab.page.get_by_role("textbox", name="Arguments").fill('{"text": "two", "times": 2}')
    tab.button("Approve").dblclick()
    tab.shows("twotwo")
    tab.shows("Each call asks first.")
    tab.button("Approve").click()
    tab.shows("May the running code call echo")
    expect(tab.main.locator(".running .outputs")).to_contain_text("Before")
    tab.page.reload()
    tab.button("Approve").dblclick()
    tab.shows("INNER")
    tab.shows("Done.")


def test_a_host_elsewhere_waits_for_the_person(server, tab):
    tab.page.goto(f"{server.url}/account")
    tab.page.get_by_label("Who gets it").fill("Laptop")
    tab.button("Create MCP key").dblclick()
    key = tab.page.get_by_label("New MCP key").input_value()
    expect(tab.button("Revoke")).to_have_count(1)
    tab.page.goto(server.url)
    with connected(over_http(server.url, key)) as host:
        call = host.start("6 * 7")
        tab.page.get_by_role("link", name="MCP: Laptop").click()
        tab.button("Approve").dblclick()
        assert call.result(60).content[0].text == "Output:\n42"
    tab.shows("42")
