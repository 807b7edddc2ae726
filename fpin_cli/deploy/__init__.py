"""What the commands know of a deployment's keys and of its nodes' folders."""
