"""What the person on call sees and can do, the same for the command line, the API and the console."""
