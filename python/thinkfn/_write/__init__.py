"""Functions that write themselves. The loop of drafts and checks is the engine's; here is what only Python needs."""
