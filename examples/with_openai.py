"""The openai SDK, by chat completions and by the Responses API.

pip install openai
python examples/with_openai.py MODEL [URL]
"""

import json
import os
import sys

from openai import OpenAI

model = sys.argv[1]
url = sys.argv[2] if len(sys.argv) > 2 else "http://127.0.0.1:8642/v1"
key = os.environ.get("MAYIRUN_TOKEN", "unused")
client = OpenAI(base_url=url, api_key=key)

QUESTION = {"role": "user", "content": "Is the tide high or low in Oban?"}
MUST_CALL = {"tool_choice": "required", "temperature": 0}
TIDE = {
    "name": "tide",
    "description": "Tells the state of the tide in a harbour.",
    "parameters": {
        "type": "object",
        "properties": {"harbour": {"type": "string"}},
        "required": ["harbour"],
        "additionalProperties": False,
    },
    "strict": True,
}


def tide(harbour: str) -> str:
    print(f"tide({harbour!r})")
    return f"The tide in {harbour} is high."


def by_chat_completions() -> str | None:
    messages, tools = [QUESTION], [{"type": "function", "function": TIDE}]
    with client.chat.completions.stream(model=model, messages=messages, tools=tools, **MUST_CALL) as stream:
        reply = stream.get_final_completion().choices[0].message
    messages.append(reply)
    for call in reply.tool_calls:
        result = tide(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    answer = client.chat.completions.create(model=model, messages=messages, tools=tools, temperature=0)
    return answer.choices[0].message.content


def by_responses() -> str:
    items, tools = [QUESTION], [{"type": "function", **TIDE}]
    output = client.responses.create(model=model, input=items, tools=tools, **MUST_CALL).output
    items += output
    for call in (item for item in output if item.type == "function_call"):
        result = tide(**json.loads(call.arguments))
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    with client.responses.stream(model=model, input=items, tools=tools, temperature=0) as stream:
        return stream.get_final_response().output_text


print(by_chat_completions())
print(by_responses())
