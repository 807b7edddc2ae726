"""One round. `steps.py` has it from top to bottom, and the rest serves those steps."""
