"""What a subagent is. `engine/delegation.py` starts one."""
