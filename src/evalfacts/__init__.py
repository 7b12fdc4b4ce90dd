"""An evaluation platform for LLM agents that keeps the facts behind every verdict."""
