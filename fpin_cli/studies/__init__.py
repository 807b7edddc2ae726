"""Many runs at once: comparisons, audits and the papers' figures."""
