"""What the model is told at the start: the system prompt, instruction files, project facts and skills."""
