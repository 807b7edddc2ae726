"""What a run tells its operator: the summary, the report and the owners' statements."""
