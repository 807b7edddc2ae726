"""The papers' figures, ours, and the leaderboard."""

# By name, so that `--help` can list them without importing any.
FIGURES = {
    "table1": "prices:table1",
    "fig2": "detection:fig2",
    "fig4": "selection:fig4",
    "fig5": "selection:fig5",
    "fig6": "detection:fig6",
    "fig7": "prices:fig7",
    "fig8": "prices:fig8",
    "regret": "selection:regret_figure",
    "horizon": "selection:horizon",
    "variations": "selection:variations",
    "readings": "readings:readings",
    "poster": "poster:poster",
    "overhead": "poster:overhead",
    "plus": "plus:plus",
    "leaderboard": "leaderboard:leaderboard",
}
