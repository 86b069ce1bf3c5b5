"""A LlamaIndex agent that runs Python in mayirun's sandbox.

pip install llama-index-core llama-index-llms-openai-like
python examples/with_llamaindex.py MODEL [URL]
"""

import asyncio
import os
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai_like import OpenAILike

from mayirun import code_interpreter

model = sys.argv[1]
url = sys.argv[2] if len(sys.argv) > 2 else "http://127.0.0.1:8642/v1"
key = os.environ.get("MAYIRUN_TOKEN", "unused")


async def main() -> None:
    llm = OpenAILike(
        model=model,
        api_base=url,
        api_key=key,
        is_chat_model=True,
        is_function_calling_model=True,
        temperature=0,
        max_tokens=300,
        timeout=600,
    )
    agent = FunctionAgent(llm=llm, tools=[FunctionTool.from_defaults(code_interpreter)])
    answer = await agent.run("Use Python to print 2 to the power of 40.")
    for call in answer.tool_calls:
        print(call.tool_kwargs["code"], call.tool_output.content, sep="\n")
    print(answer)


asyncio.run(main())
