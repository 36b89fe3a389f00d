"""The `surgery` command: parse, call the library, print."""
