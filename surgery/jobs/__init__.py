"""One module for each command: its library function and its result."""
