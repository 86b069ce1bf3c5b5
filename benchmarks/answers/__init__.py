"""How often a small model's final answer is right. docs/answers.md has the method and the figures."""
