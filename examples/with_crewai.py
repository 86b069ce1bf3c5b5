"""A CrewAI crew of one agent with one tool.

pip install crewai
CREWAI_DISABLE_TELEMETRY=true python examples/with_crewai.py MODEL [URL]
"""

import os
import sys

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

model = sys.argv[1]
url = sys.argv[2] if len(sys.argv) > 2 else "http://127.0.0.1:8642/v1"
key = os.environ.get("MAYIRUN_TOKEN", "unused")


@tool
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    print(f"multiply({a}, {b})")
    return a * b


llm = LLM(model=model, provider="openai", base_url=url, api_key=key, temperature=0, max_tokens=300)
agent = Agent(
    role="Calculator", goal="Give exact results.", backstory="You use tools.", tools=[multiply], llm=llm
)
task = Task(description="Multiply 500 by 1234.", expected_output="The product.", agent=agent)
print(Crew(agents=[agent], tasks=[task], tracing=False).kickoff())
