"""A LangChain agent that makes two calls for one question.

pip install langchain langchain-openai
python examples/with_langchain.py MODEL [URL]
"""

import math
import os
import sys

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

model = sys.argv[1]
url = sys.argv[2] if len(sys.argv) > 2 else "http://127.0.0.1:8642/v1"
key = os.environ.get("MAYIRUN_TOKEN", "unused")


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def factorial(n: int) -> int:
    """Calculate the factorial of a number."""
    return math.factorial(n)


llm = ChatOpenAI(model=model, base_url=url, api_key=key, temperature=0, max_tokens=300, streaming=True)
question = "What is 500 plus 1234, and what is the factorial of 35?"
agent = create_agent(llm, [add, factorial])
messages = agent.invoke({"messages": [question]}, {"recursion_limit": 8})["messages"]
for message in messages:
    for call in getattr(message, "tool_calls", ()):
        print(f"{call['name']}({', '.join(map(str, call['args'].values()))})")
print(messages[-1].content)
