"""fpin-appraised, the default policy. `policy.py` has its rules."""
