"""What the AI SDK, Codex CLI and other clients send."""

import json

from tests.proxy.client import ADD, Proxy, hermes, tool
from tests.proxy.test_responses import TOOLS, post, respond
from tests.support.model import Native, Status, Think

QUESTION = {"role": "user", "content": "Go on."}


def test_earlier_output_may_come_back_by_reference(client):
    thought, text, call = respond(client, [Think("Hm."), "Adding.", hermes("add", a=1, b=2)])["output"]
    references = [{"type": "item_reference", "id": item["id"]} for item in (thought, text, call)]
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "3"}
    assert respond(client, "It is 3.", input=[QUESTION, *references, result])["status"] == "completed"
    assert (
        "Adding." in client.model.prompt and '"add"' in client.model.requests[-1]["messages"][-2]["content"]
    )


def test_with_store_false_nothing_is_kept(plain):
    (text,) = respond(plain, "Secret.", store=False)["output"]
    refused = post(plain, input=[{"type": "item_reference", "id": text["id"]}])
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "input[0]")


def test_namespaces_and_custom_tools_are_called_and_hosted_ones_left_out(client):
    tools = [
        {"type": "namespace", "name": "maths", "description": "Sums.", "tools": TOOLS[:1]},
        {
            "type": "custom",
            "name": "apply_patch",
            "format": {"type": "grammar", "definition": "start: PATCH"},
        },
        {"type": "web_search"},
    ]
    script = hermes("maths__add", a=1, b=2) + hermes("apply_patch", input="*** Begin")
    client.model.say(script)
    body = {"model": client.name, "input": "Go on.", "tools": tools}
    added, patched = client.http.post("/responses", json=body).json()["output"]
    assert (added["type"], added["namespace"], added["name"]) == ("function_call", "maths", "add")
    assert (patched["type"], patched["input"]) == ("custom_tool_call", "*** Begin")
    assert "start: PATCH" in client.model.prompt and "web_search" not in client.model.prompt
    outputs = [
        {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": "done"}
        for item in (added, patched)
    ]
    respond(client, "Both are done.", tools=tools, input=[QUESTION, added, patched, *outputs])
    assert '"maths__add"' in client.model.requests[-1]["messages"][-2]["content"]


def test_references_are_inlined_for_ollama_alone(client):
    client.model.tools = True
    nested = tool("move", to={"$ref": "#/$defs/point"}, then={"$ref": "#"})
    nested["function"]["parameters"]["$defs"] = {"point": {"type": "object", "required": ["x"]}}
    client.ask("Done.", tools=[nested])
    sent = client.model.requests[-1]["tools"][0]["function"]["parameters"]["properties"]
    assert ("required" in sent["to"], sent["then"]) == (client.is_ollama, {"$ref": "#"})


def test_ids_that_were_made_here_go_back_as_nine_characters(plain):
    plain.model.tools = True
    (call,) = plain.ask([Native("add", {"a": 1, "b": 2})], tools=[ADD]).raw_calls
    result = {"role": "tool", "tool_call_id": call["id"], "content": "3"}
    plain.ask("3.", messages=[QUESTION, {"role": "assistant", "tool_calls": [call]}, result])
    _, made, answered = plain.model.requests[-1]["messages"]
    assert made["tool_calls"][0]["id"] == answered["tool_call_id"] == call["id"][-9:]


def test_embeddings_and_completions_pass_through(client):
    for path in ("/embeddings", "/completions"):
        client.model.answers[f"/v1{path}"] = lambda body: {"got": body}
        body = {"model": client.name, "input": ["é"], "dimensions": 3}
        assert client.http.post(path, json=body).json() == {"got": body}
        del client.model.answers[f"/v1{path}"]
        assert client.http.post(path, json={"model": "absent"}).status_code == 404


def test_a_rate_limit_is_passed_on_with_its_pause(client):
    reply = client.ask(Status(429, {"error": "slow down"}, {"Retry-After": "7"}))
    assert (reply.status, reply.headers["Retry-After"]) == (429, "7")


def test_every_servers_models_are_served(tmp_path, model, other_model):
    other_model.say("From the other.")
    proxy = Proxy(tmp_path, f"{model.url} {other_model.url}/v1")
    try:
        answer = proxy.http.post("/chat/completions", json={"model": "other", "messages": [QUESTION]})
        assert "From the other." in json.dumps(answer.json())
        assert [one["id"] for one in proxy.http.get("/models").json()["data"]] == ["tiny:latest", "other"]
    finally:
        proxy.stop()
