"""An AutoGen assistant that calls a tool and then answers in its own words.

pip install autogen-agentchat 'autogen-ext[openai]'
python examples/with_autogen.py MODEL [URL]
"""

import asyncio
import os
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient

model = sys.argv[1]
url = sys.argv[2] if len(sys.argv) > 2 else "http://127.0.0.1:8642/v1"
key = os.environ.get("MAYIRUN_TOKEN", "unused")

# AutoGen must be told what a model that it does not know can do.
ABILITIES = {
    "function_calling": True,
    "vision": False,
    "json_output": True,
    "structured_output": True,
    "family": "unknown",
}


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    print(f"multiply({a}, {b})")
    return a * b


async def main() -> None:
    client = OpenAIChatCompletionClient(
        model=model, base_url=url, api_key=key, model_info=ABILITIES, temperature=0, max_tokens=300
    )
    agent = AssistantAgent(
        "calculator", client, tools=[multiply], system_message=None, reflect_on_tool_use=True
    )
    result = await agent.run(task="Multiply 500 by 1234.")
    print(result.messages[-1].to_text())
    await client.close()


asyncio.run(main())
