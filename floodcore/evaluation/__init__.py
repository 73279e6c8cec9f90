"""Model scores and the leaderboard."""
