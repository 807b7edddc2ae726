"""Simulated clients: who holds which samples, how those are spoiled, and what they cost."""
