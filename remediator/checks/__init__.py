"""The active checks: their pods, what runs in them, and the parsers of their tools' output."""
