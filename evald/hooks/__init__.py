"""Users' functions, commands and URLs, which run as setups, teardowns and checks."""
