"""What runs in a container: the agent, and the rank processes that it starts."""
