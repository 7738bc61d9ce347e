"""One result, as a terminal table, JSON, CSV or a page."""
