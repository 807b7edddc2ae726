"""Many runs at once: comparisons and audits."""
