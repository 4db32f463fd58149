"""Which sample comes when, on which rank, and the state that resumes it."""
