"""What each command does. `arguments.py` names its function."""
