"""`remediator doctor`: checks a live setup link by link. Each module is one check, or a few that belong together."""
